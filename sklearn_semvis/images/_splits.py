"""Telling a data set's splits from its classes, by the names and the contents of its folders."""

import re
import warnings
from collections.abc import Mapping, Set

_WORDS = r"train(?:ing)?|val(?:id|idation)?|test(?:ing)?|dev|eval(?:uation)?|h[eo]ld[_ -]?out"
# Such as "val", "seg_train", "Test2017" and "training_set", but not "test tube".
_SPLIT = re.compile(rf"(?:.*[\W\d_])?({_WORDS})[\W_]*(?:set|data|images|\d*)", re.IGNORECASE)
# These may well be classes, so they count only where they hold folders.
_PART = re.compile(
    r"((?:fold|split|part|set|batch)[\W_]*(?:\d+|[a-z])|query|gallery|unlabell?ed)", re.IGNORECASE
)


class SplitFoldersError(ValueError):
    """Folders that were to be classes are splits. ``folders`` names all, training splits first."""

    folders: list[str]


def find_splits(contents: Mapping[str, Set[str]]) -> list[str]:
    """The folders that are splits, those for training first, or none if they are classes.

    ``contents`` gives each folder's subfolders that hold images, with "" for images directly in
    it. A name alone does not settle it, since "train" can be a class.

    Examples
    --------
    >>> find_splits({"dev": {"cat", "dog"}, "train": {"cat", "dog"}})
    ['train', 'dev']
    >>> find_splits({"bus": {""}, "train": {""}})
    []
    """
    matches = {name: _SPLIT.fullmatch(name) or _PART.fullmatch(name) for name in contents}
    words = {name: match[1].lower() for name, match in matches.items() if match}
    if len(words) > 1 and len(set(words.values())) == 1 and not all(n[-1].isdigit() for n in words):
        return []  # Such as freight_train and passenger_train.
    groups = [contents[name] - {""} for name in words]
    all_are_named = all(map(_SPLIT.fullmatch, contents))
    share_classes = sum(map(len, groups)) > len(set().union(*groups))
    # A split has more classes than the data set has splits.
    least = 2 if len(words) > len(contents) / 2 else max(2, len(contents))
    if all_are_named or share_classes or any(len(group) >= least for group in groups):
        splits = [name for name in contents if name in words or len(contents[name]) > 1]
        return sorted(splits, key=lambda name: "train" not in name.lower())
    return []


def check_class_folders(contents: Mapping[str, Set[str]], where: object, remedy: str) -> None:
    """Refuse splits in place of classes. ``remedy`` may refer to the first as ``{split}``."""
    if splits := find_splits(contents):
        remedy = remedy.replace("{split}", splits[0])
        error = SplitFoldersError(
            f"{where} holds splits ({', '.join(splits)}), not classes. {remedy}"
        )
        error.folders = list(dict.fromkeys([*splits, *contents]))
        raise error
    first, *others = contents.values()
    if others and len(first - {""}) > len(others) and all(other == first for other in others):
        warnings.warn(
            f"The folders in {where} ({', '.join(contents)}) are read as classes, but hold the "
            f"same subfolders. If those, such as {max(first)!r}, are the classes, pass one folder.",
            stacklevel=3,
        )
