from ._bovw import BoVWTransformer as BoVWTransformer
from ._color import ColorHistTransformer as ColorHistTransformer
from ._embedding import EmbeddingTransformer as EmbeddingTransformer
from ._fisher import FisherVectorTransformer as FisherVectorTransformer
from ._gist import GISTTransformer as GISTTransformer
