from ._gist import GISTTransformer as GISTTransformer
