"""Telling a data set's splits from its classes, by the names and the contents of its folders."""

import re
import warnings
from collections.abc import Mapping, Set

_WORDS = r"train(?:ing)?|val(?:id|idation)?|test(?:ing)?|dev|eval(?:uation)?|h[eo]ld[_ -]?out"
# Such as "val", "seg_train", "Test2017" and "training_set", but not "test tube".
_SPLIT = re.compile(rf"(?i)(?:.*[\W\d_]|public|private)?({_WORDS})[\W_]*(?:set|data|images|\d*)")
# These may well be classes, so they count only where they hold folders.
_PART = re.compile(
    r"(?i)((?:fold|split|part|set|batch)[\W_]*(?:\d+|[a-z])|query|gallery|unlabell?ed|(?:.*_)?pred)"
)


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


def warn_of_subfolders(contents: Mapping[str, Set[str]], where: object, remedy: str) -> None:
    """Warn if the folders that are read as classes may be groups of classes, or splits."""
    names = set[str]().union(*contents.values()) - {""}
    are_same = len(contents) > 1 and all(inside == names for inside in contents.values())
    are_groups = 2 * sum("" in inside for inside in contents.values()) < len(contents)
    if are_groups and len(names) + are_same > len(contents):
        warnings.warn(
            f"The {len(contents):,} folder(s) in {where} are read as classes, but hold "
            f"{'the same' if are_same else len(names)} subfolders, such as {max(names)!r}. Are "
            f"those the classes? {remedy}",
            stacklevel=5,
        )
