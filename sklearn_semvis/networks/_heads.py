"""What an image's pooled output is compared with: a classifier's categories, or texts."""

from collections.abc import Sequence
from string import punctuation

import numpy as np

from .._utils import NETWORKS, torch_device
from ._files import ModelFiles, loading
from ._forward import encode
from ._hub import TOKENIZER
from ._network import eager_operations, family_of
from ._weights import Weights

_TEXT_BATCH_SIZE = 16


def class_logits(files: ModelFiles, rows: np.ndarray) -> np.ndarray:
    """A classifier's logits, from the first block of its rows of layers."""
    if (family := family_of(files)) is None or not family.is_classifier:
        raise ValueError(f"{files.name!r} is not a classifier. Give one of timm's ViTs.")

    def head() -> tuple[np.ndarray, ...]:
        with loading(files):
            layer = Weights(files.weights, family.encoder.renames).affine("head")
            return tuple(np.array(part, np.float32) for part in layer)

    matrix, bias = NETWORKS.get(("head", files.key), head)
    return np.asarray(rows, np.float32)[:, : len(matrix)] * len(matrix) ** 0.5 @ matrix + bias


def embed_texts(files: ModelFiles, texts: Sequence[str], device: str | None = None) -> np.ndarray:
    """The text tower's float32 output for each text. It runs on PyTorch only on a named device."""
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"Expected a list of texts, such as ['a dog'], not {texts!r:.80}.")
    place = torch_device(device) if device else None
    tower = NETWORKS.get(("text", files.key, place), lambda: _TextTower(files, place))
    starts = range(0, len(texts), _TEXT_BATCH_SIZE)
    with loading(files):
        rows = [tower(list(texts)[start : start + _TEXT_BATCH_SIZE]) for start in starts]
    return np.vstack([np.empty((0, tower.width), np.float32), *rows])


class _TextTower:
    """SigLIP's text tower. It reads lower case, padded with no mask, and pools the last token."""

    def __init__(self, files: ModelFiles, device: str | None) -> None:
        from tokenizers import Tokenizer, models

        if (family := family_of(files)) is None or family.text is None:
            raise ValueError(f"{files.name!r} reads no words. Give a SigLIP model.")
        with loading(files):
            weights = Weights(files.weights, family.text.renames)
            self._tokenizer = Tokenizer.from_str((files.folder / TOKENIZER).read_text("utf-8"))
            length, self.width = len(weights["pos_embed"]), len(weights["head.bias"])
        # The first SigLIP pads with the token that ends a text, and drops all punctuation, though
        # its file would keep some.
        is_first = isinstance(self._tokenizer.model, models.Unigram)
        self._dropped = str.maketrans("", "", punctuation if is_first else "")
        pad_id = self._tokenizer.token_to_id("</s>" if is_first else "<pad>")
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(length=length, pad_id=pad_id)
        self._ops = eager_operations(weights, family.text, device, "float32")
        self.nbytes = family.text.nbytes

    def __call__(self, texts: list[str]) -> np.ndarray:
        ops, encode_text = self._ops, self._tokenizer.encode
        ids = [encode_text(text.lower().translate(self._dropped)).ids for text in texts]
        tokens = np.add(ops.weights["tokens"][ids], ops.weights["pos_embed"], dtype=np.float32)
        with ops.turns:  # Attention does not depend on the order, so the last token may go first.
            x = encode(ops, ops.upload(tokens[:, ::-1].copy()), None, first_only=True)[-1]
            return ops.download(ops.read(x, "norm", "head"))[:, 0]
