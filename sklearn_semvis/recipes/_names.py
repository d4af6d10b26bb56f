"""The methods' names, and what each needs. The command line reads this before any slow import."""

from typing import Literal

# A network is downloaded. A vocabulary is learned from many images, with or without labels.
Need = Literal["nothing", "vocabulary", "labels", "pool", "network"]

_RECORDS: dict[str, tuple[Need, str]] = {
    "gist": ("nothing", "GIST, χ²"),
    "color": ("nothing", "LAB histogram, χ²"),
    "bovw": ("vocabulary", "Bag of visual words, χ²"),
    "gist-learned": ("labels", "GIST, max-margin χ²"),
    "gist-learned-l1": ("labels", "GIST, max-margin L1"),
    "gist-learned-l2": ("labels", "GIST, max-margin L2"),
    "gist-lmnn": ("labels", "GIST, LMNN"),
    "imagenet-jc": ("pool", "ImageNet distance, Jiang-Conrath"),
    "imagenet-ch": ("pool", "ImageNet distance, category histograms"),
    "imagenet-soft": ("pool", "ImageNet distance, a classifier's probabilities"),
    "combined": ("pool", "Three direct and three ImageNet distances"),
    "best": ("pool", "The best without a neural network"),
    "deep-learned": ("network", "DINOv2-small, whitened layers"),
    "deep-fused": ("network", "DINOv2-small and SigLIP, whitened layers"),
    "deep": ("network", "DINOv2-small, cosine"),
    "imagenet-21k": ("network", "ImageNet distance, a network's 21,843 categories"),
}
METHODS = {name: description for name, (_, description) in _RECORDS.items()}


def methods_needing(*needs: Need) -> tuple[str, ...]:
    """The names of the methods that need one of these things, in the order of the things."""
    return tuple(name for need in needs for name in _RECORDS if _RECORDS[name][0] == need)


DEFAULT_METHODS = methods_needing("nothing", "vocabulary", "labels", "pool")


def check_method_name(name: str) -> None:
    if name not in METHODS:
        raise ValueError(f"There is no method {name!r}. Choose from: {', '.join(METHODS)}.")
