"""A folder as people keep one: which of its subfolders are splits, and which are classes."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from .._utils import spelling_key
from ..images import ImageLike, find_splits, source_image, warn_of_subfolders
from ._bunch import labelled_images, select
from ._table import load_image_table
from ._walk import existing_folder, list_images

# Hugging Face's tables and Tiny ImageNet's, which label the images near them, and their columns.
_TABLES = dict.fromkeys(["metadata.jsonl", "metadata.csv", "metadata.parquet"])
_TABLES["val_annotations.txt"] = "column 2"
# Detection and segmentation sets keep their pictures in the first of these, beside the second.
_PICTURES = re.compile(r"(jpeg)?images|imgs?", re.IGNORECASE)
_ANNOTATIONS = re.compile(r"labels|masks|annotations|segmentation\w*|runs", re.IGNORECASE)
# A library's folders are named by a date, also by Google Takeout, or by the camera.
_DATED = re.compile(
    r"(Photos from )?(19|20)\d\d([\W_]?[01]\d([0-3]\d)?([\W_].*)?)?|DCIM|1\d\d[A-Z_]{5}"
)
_BATCH = re.compile(r"(?i)(video|clip|seq|session|batch|scene|shot|part|patient|case)?[\W_]*\d+")
# Loaders that need a class folder make people invent one, such as test/unknown.
_PLACEHOLDER = re.compile(
    r"(?i)(unknown|unlabell?ed|none|no|all|dummy|test(ing)?|val(id(ation)?)?|to|predict(ions?)?"
    r"|data|set|folder|images?|imgs?|photos?|class(es)?|labels?|[\W_\d])+"
)
_LEVEL = re.compile(r"level\W*([1-9])", re.IGNORECASE)
_LIBRARY_SHARE = 0.15  # Class folders have at most a few strays beside them.
_CHOOSE = 'Choose with label_column="level {0}" in load_dataset, or --label-column "level {0}".'


@dataclass
class _Folder:
    """A folder that holds images. ``names`` are those on the way to it that may be a class."""

    names: tuple[str, ...]
    n_images: int
    split: str = ""
    label: str = ""


def load_image_folder(path: str | os.PathLike[str]) -> Bunch:
    """List the images in a folder that has one subfolder for each class.

    Images at any depth below a class folder belong to that class. A file is an image if its
    extension or its content says so. Dot files, system clutter, a file server's bin and snapshots,
    notes, a raw file beside its JPEG and classes with no image are left out. Links are followed,
    except to a folder that is listed already or that holds ``path``. No image is decoded.

    Parameters
    ----------
    path : str or path-like
        The folder that holds the class folders.

    Returns
    -------
    Bunch
        ``images`` (an object array of absolute paths, sorted by class and name), ``target`` (the
        class name of each) and ``target_names`` (sorted). ``boxes`` and ``synsets`` are None.

    See Also
    --------
    load_dataset : Also finds deeper classes, and reads other layouts and unlabelled folders.

    Notes
    -----
    Images beside the class folders are left out, with a warning. A folder of splits (``train`` and
    ``dev``, ``seg_train`` and ``seg_test``, ``fold1`` and ``fold2``) is refused. Folders whose
    subfolders may be the classes get a warning. A lone folder named ``images`` is no class.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from sklearn_semvis.datasets import load_image_folder
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name in ["dog", "cat"]:
    ...         pathlib.Path(folder, name).mkdir()
    ...         Image.new("RGB", (8, 8)).save(f"{folder}/{name}/1.png")
    ...     load_image_folder(folder).target.tolist()
    ['cat', 'dog']
    """
    root = existing_folder(path)
    return one_split(read_folder(root, None, labelled=True, literal=True), root, labelled=True)


def read_folder(
    root: Path,
    label_column: str | None,
    *,
    labelled: bool = False,
    literal: bool = False,
    inner_splits: bool = False,
) -> Bunch:
    """Every image with its split and its class, or "". If ``literal``, the top level names that.

    With ``inner_splits``, each class may hold its own splits, as in ``cat/train``.
    """
    files = some_images(root)
    homes = [file.rpartition(os.sep)[0] for file in files]
    folders = _picture_folders(Counter(homes), root)
    order = _assign_splits(folders.values(), inner_splits)
    if order and (strays := [path for path, folder in folders.items() if not folder.split]):
        warnings.warn(f"The images in {strays[0]} are in no split, and are left out.", stacklevel=3)
        folders = {path: folder for path, folder in folders.items() if folder.split}
    listed = {} if literal else _rows_in_tables(root, folders, label_column)
    described = {os.path.dirname(file) for file, rows in listed.items() if rows[0][1]}
    if others := [each for at, each in folders.items() if os.path.normpath(at) not in described]:
        level = _LEVEL.fullmatch(label_column or "")
        depth = int(level[1]) if level else _class_depth(others, root, labelled, literal)
        _assign_labels(others, depth, order)
    images, labels, splits = [], [], []
    for file, folder in zip(files, map(folders.get, homes), strict=True):
        if folder is None:
            continue
        rows = listed and listed.get(os.path.normpath(file))
        for image, label, split in rows or [(file, "", "")]:
            images.append(image)
            labels.append(label or folder.label)
            splits.append(folder.split or split)
    data = labelled_images(images, labels, splits=np.array(splits) if any(splits) else None)
    if order:
        data = select(data, np.argsort(list(map(order.index, splits)), kind="stable"))
    return data


def some_images(root: Path) -> list[str]:
    """The images at any depth, of which there must be one."""
    if not (files := list_images(root)):
        tars = ", only tar archives, which a background pool can use" * any(root.glob("*.tar"))
        raise ValueError(f"{root} holds no images{tars}.")
    return files


def one_split(data: Bunch, root: Path, *, labelled: bool) -> Bunch:
    """Refuse split folders. Where there are classes, leave out the images that have none."""
    if data.splits is not None:
        above = Path(source_image(data.images[0])).parents
        if places := [p for p in above if root in p.parents and p.name == data.splits[0]]:
            raise ValueError(
                f"{root} holds splits ({', '.join(dict.fromkeys(data.splits))}), not classes. Pass "
                f"one, such as {places[0]}, or read all with load_splits. If these are the "
                "classes, list the images in a table of paths and labels."
            )
    if labelled and not len(data.target_names):
        raise ValueError(
            f"{root} holds images, but no class folders. Put each class's images in a subfolder "
            f"named after it, such as {root / 'cat' / '1.jpg'}. load_dataset also reads unlabelled "
            "images, and labels in a metadata.csv."
        )
    if len(data.target_names) and len(loose := data.images[data.target == ""]):
        warnings.warn(
            f"{len(loose):,} image(s) in {root}, such as {source_image(loose[0])}, have no class "
            "and are left out. Give them one, or read all the images with load_splits.",
            stacklevel=3,
        )
        return select(data, data.target != "")
    return data


def _picture_folders(sizes: Counter[str], root: Path) -> dict[str, _Folder]:
    """The folders by path. ``images`` is no class, and ``masks`` beside it is left out.

    Nor is a lone folder with its parent's name, which is what unpacking an archive often gives.
    """
    names = {path: Path(path).parts[len(root.parts) :] for path in sizes}
    children = defaultdict(set)
    for way in names.values():
        for depth, name in enumerate(way):
            children[way[:depth]].add(name)
    plain = {
        way
        for way, inside in children.items()
        if any(map(_PICTURES.fullmatch, inside))
        and all(_PICTURES.fullmatch(name) or _ANNOTATIONS.fullmatch(name) for name in inside)
    }
    skipped = plain | {way for way, inside in children.items() if inside == set(way[-1:])}
    return {
        path: _Folder(tuple(n for i, n in enumerate(way) if way[:i] not in skipped), sizes[path])
        for path, way in names.items()
        if all(_PICTURES.fullmatch(name) for i, name in enumerate(way) if way[:i] in plain)
    }


def _contents(folders: Collection[_Folder], depth: int, inner: slice) -> dict[str, set[str]]:
    """For each name at ``depth``, the ``inner`` name of each folder below it, or else ""."""
    contents = defaultdict(set)
    for folder in folders:
        if names := folder.names[depth:]:
            contents[names[0]].add("".join(names[1:][inner]))
    return contents


def _n_wrappers(folders: Collection[_Folder]) -> int:
    """How many levels only wrap the rest, as the folder of an unpacked archive does."""
    levels = zip(*(folder.names[:-1] for folder in folders), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _assign_splits(folders: Collection[_Folder], inner_splits: bool) -> list[str]:
    """Take each folder's split from its names. Returns the splits, those for training first."""
    top = _n_wrappers(folders)
    # YOLO's images/train may have any other folders beside it.
    pictures = [each for each in folders if _PICTURES.fullmatch("".join(each.names[top:][:1]))]
    for among, depth in *((folders, level) for level in range(top + 1)), (pictures, top + 1):
        if splits := find_splits(contents := _contents(among, depth, slice(1))):
            for folder in among:
                folder.split = "".join(folder.names[depth:][:1])
                folder.names = folder.names[depth + 1 :]
            return list(dict.fromkeys([*splits, *contents]))
    inner = ["".join(folder.names[top + 1 : top + 2]) for folder in folders]
    if not inner_splits or len(splits := find_splits({name: {""} for name in inner})) < 2:
        return []
    for folder, split in zip(folders, inner, strict=True):
        folder.split, folder.names = split, folder.names[: top + 1] + folder.names[top + 2 :]
    return splits


def _class_depth(folders: list[_Folder], root: Path, labelled: bool, literal: bool) -> int:
    """The level of the class folders, or 0 for a library. A doubtful choice gets a warning."""
    deepest = max(len(folder.names) for folder in folders)
    for split in () if literal else {folder.split for folder in folders}:
        n_wrappers = _n_wrappers(own := [folder for folder in folders if folder.split == split])
        for folder in own:
            folder.names = folder.names[n_wrappers:]
    if not (contents := _contents(folders, 0, slice(-1, None))):
        return 0
    n_loose = sum(folder.n_images for folder in folders if not folder.names and not folder.split)
    is_loose = n_loose > max(2, _LIBRARY_SHARE * sum(folder.n_images for folder in folders))
    are_dated = 2 * len(list(filter(_DATED.fullmatch, contents))) > len(contents)
    if not literal and (are_dated or (is_loose and not labelled)):
        cause = f"{n_loose:,} images are in no folder" if is_loose else "its folders are dated"
        message = f"{root} is read as a library with no labels, since {cause}. Are they classes?"
        warnings.warn(f"{message} {_CHOOSE.format(1)}", stacklevel=4)
        return 0
    # Folders that sort one class's images repeat their names, or are numbered or dated.
    ways = {folder.names for folder in folders if folder.names}
    words = {
        way[-1] for way in ways if not (_DATED.fullmatch(way[-1]) or _BATCH.fullmatch(way[-1]))
    }
    are_leaves = not any(way[:depth] in ways for way in ways for depth in range(len(way)))
    if not literal and are_leaves and len(words) > max(len(contents), 0.8 * len(ways)):
        message = f"The classes in {root} are taken to be its {len(ways):,} innermost folders, and"
        message += f" not the {len(contents):,} at the top."
        warnings.warn(f"{message} {_CHOOSE.format(1)}", stacklevel=4)
        return deepest
    warn_of_subfolders(contents, root, _CHOOSE.format(deepest))
    return 1


def _assign_labels(folders: list[_Folder], depth: int, splits: list[str]) -> None:
    """A name that recurs is told apart by its path, unless it is under every folder, as a class."""
    ways = {folder.names[:depth] for folder in folders} - {()}
    uses, n_parents = Counter(way[-1] for way in ways), len({way[:-1] for way in ways})
    is_grid = set(uses.values()) == {n_parents}
    for folder in folders:
        if way := folder.names[:depth]:
            folder.label = way[-1] if is_grid or uses[way[-1]] == 1 else "/".join(way)
    classes = [{folder.label for folder in folders if folder.split == split} for split in splits]
    trained = {spelling_key(name): name for name in sorted(classes[0])} if splits else {}
    for folder in folders if splits else ():
        if folder.label not in classes[0]:  # Such as test/Cat beside train/cat.
            folder.label = trained.get(spelling_key(folder.label), folder.label)
        is_lone = len(classes[splits.index(folder.split)]) == 1 and folder.label not in classes[0]
        if is_lone and _PLACEHOLDER.fullmatch(folder.label):
            folder.label = ""


def _rows_in_tables(
    root: Path, folders: Collection[str], label_column: str | None
) -> dict[str, list[tuple[ImageLike, str, str]]]:
    """For each file that a table among the images lists, its rows: image, label and split."""
    places = {str(root), *folders} | set(map(os.path.dirname, set(folders) - {str(root)}))
    rows = defaultdict(list)
    for place in sorted(places):
        names = (name for name in _TABLES if os.path.isfile(os.path.join(place, name)))
        if name := next(names, None):
            column = _TABLES[name] or label_column
            try:
                data = load_image_table(Path(place, name), label_column=column, labelled=None)
            except (ValueError, FileNotFoundError) as error:  # It may be about something else.
                warnings.warn(f"No labels are taken from {name}: {error}", stacklevel=4)
                continue
            splits = [""] * len(data.images) if data.splits is None else data.splits
            for row in zip(data.images, data.target, splits, strict=True):
                rows[os.path.normpath(str(source_image(row[0])))].append(row)
    return rows
