from ._base import ImageTransformer as ImageTransformer
from ._bovw import BoVWTransformer as BoVWTransformer
from ._color import ColorHistTransformer as ColorHistTransformer
from ._describe import as_rows as as_rows
from ._describe import describe as describe
from ._embedding import EmbeddingTransformer as EmbeddingTransformer
from ._fisher import FisherVectorTransformer as FisherVectorTransformer
from ._gist import GISTTransformer as GISTTransformer
