"""A clean set of class folders, from a table of images that a user may have edited."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.utils import Bunch, check_random_state

from .._utils import parallel_map, spelling_key
from ..copies import is_link, members_of, near_duplicate_groups
from ..datasets import as_crops, load_image_table
from ..images import Crop, ImageLike, image_name, is_clutter, read_image, source_image

_SPLITS = {2: ("train", "test"), 3: ("train", "val", "test")}
# What Windows, the strictest system, allows in no name: some characters, a last dot or space, and
# the names of devices.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|[. ]$|^(?=(con|prn|aux|nul|(com|lpt)\d)(\.|$)).', re.I)


def export_table(
    table: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    split: Sequence[float] | None = None,
    link: bool = False,
    random_state: int | np.random.RandomState | None = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> dict[str, list[Path]]:
    """Copy a table's images into a folder for each label. No source is changed.

    Rows whose ``action`` is ``drop`` are left out, as are links to their files. Images with no
    label lie beside the class folders. Rows that share a ``group`` go to one split. A table without
    that column gets its groups from :func:`near_duplicate_groups`. A row with a box is cut out and
    saved as a PNG file.

    Files of one name are numbered, and what no folder's name may hold is percent-encoded. A file
    and a link to it are written to a folder once. Other files, such as annotations, are not copied.
    If anything fails, ``folder`` stays empty.

    Parameters
    ----------
    table : str or path-like
        As ``semvis audit``, ``group`` and ``label`` write it.
    folder : str or path-like
        A new or empty folder.
    split : sequence of float, optional
        The share of each class for ``train`` and ``test``, or for ``train``, ``val`` and ``test``.
        By default the table's own splits are kept, if it has any. A group that spans several then
        moves to the one for training, or else to the one that holds the most of it.
    link : bool, default=False
        Whether to make symbolic links in place of copies.
    random_state : int, RandomState instance or None, default=0
        Decides the split.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress.

    Returns
    -------
    dict
        The files written, by the name of their split, which is "" if there are no splits.
    """
    folder = Path(folder).expanduser()
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} is in use. Name a new or an empty folder.")
    if split is not None and not (
        len(split) in _SPLITS and min(split) > 0 and np.isclose(sum(split), 1, atol=0.011)
    ):
        raise ValueError(f"split must be two or three shares that add up to 1, not {split}.")
    rows = _kept_rows(table)
    if split is None and rows.splits is not None and "" in rows.splits:
        raise ValueError(f"Some rows of {table} lack a split. Fill it in, or ask for a new split.")
    if rows.groups is None and (split is not None or rows.splits is not None):
        rows.groups = near_duplicate_groups(rows.images, n_jobs=n_jobs, verbose=verbose)
    if split is not None:
        splits = _stratified_splits(rows.labels, rows.groups, split, random_state)
    elif rows.splits is not None:
        splits = _undivided(rows.splits, rows.groups)
    else:
        splits = np.full(len(rows.labels), "")

    places = list(zip(splits.tolist(), rows.labels.tolist(), strict=True))
    once = _without_repeats(rows, places)
    images, splits, places = rows.images[once], splits[once], [places[row] for row in once]
    files = _new_names(images, places)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=folder) as draft:
        _make_folders(Path(draft), sorted(set(places)))
        parallel_map(
            lambda row: _write(images[row], draft / files[row], link),
            range(len(files)),
            n_jobs=n_jobs,
            progress="Exporting" if verbose else None,
        )
        for part in list(Path(draft).iterdir()):
            part.rename(folder / part.name)
    names = sorted(set(splits.tolist()), key=lambda name: (not _is_training(name), name == "test"))
    return {name: [folder / files[row] for row in np.flatnonzero(splits == name)] for name in names}


def _kept_rows(table: str | os.PathLike[str]) -> Bunch:
    """The rows that are not dropped: their images and real files, labels, splits and groups."""
    data = load_image_table(table, labelled=False)
    cells = {
        heading.casefold(): np.array(["" if cell is None else str(cell) for cell in column])
        for heading, column in data.columns.items()
    }
    uses = Counter(heading.casefold().removesuffix(".1") for heading in data.columns)
    if repeated := [name for name in ("label", "action", "group") if uses[name] > 1]:
        raise ValueError(f"{table} has two columns {repeated[0]!r}. Rename one.")
    if "label" not in cells:
        raise ValueError(f"{table} has no column 'label'. Name the column of classes so.")
    # Cat beside cat is a slip in typing, unless the audited set really had both classes.
    if not (is_given := np.isin(cells["label"], cells.get("given_label", []))).all():
        respelt = load_image_table(table, labelled=None).target
        cells["label"] = np.where(is_given, cells["label"], respelt)
    actions = np.strings.lower(cells.get("action", np.full(len(data.target), "")))
    for row, (image, action) in enumerate(zip(data.images, actions.tolist(), strict=True)):
        source = source_image(image)
        if action not in ("", "keep", "drop"):
            raise ValueError(
                f"{table}: the action for {image_name(image, row)} is {action!r}. Write keep or "
                "drop. To move an image to another class, change its label."
            )
        if action != "drop" and not (isinstance(source, str) and os.path.isfile(source)):
            raise FileNotFoundError(
                f"{table} lists {image_name(image, row)}, which is no file. Only files can be "
                "exported: put it back, or set its action to drop."
            )
    images, kept = np.fromiter(as_crops(data.images, data.boxes), object), actions != "drop"
    sources = np.fromiter(map(_identity, images), object)
    are_links = np.fromiter(map(is_link, images), bool)
    dropped = set(sources[~kept & ~are_links]) - set(sources[kept & ~are_links])
    kept &= [source not in dropped for source in sources]  # Links go too.
    if not kept.any():
        raise ValueError(f"Every row of {table} has the action drop.")
    groups = None
    if "group" in cells:
        codes = np.unique(list(map(spelling_key, cells["group"])), return_inverse=True)[1]
        groups = np.where(cells["group"] == "", len(codes) + np.arange(len(codes)), codes)[kept]
    return Bunch(
        images=images[kept],
        sources=sources[kept],
        are_links=are_links[kept],
        labels=cells["label"][kept],
        splits=None if data.splits is None or set(data.splits) == {""} else data.splits[kept],
        groups=groups,
    )


def _stratified_splits(
    labels: np.ndarray,
    groups: np.ndarray,
    shares: Sequence[float],
    random_state: int | np.random.RandomState | None,
) -> np.ndarray:
    """Give each group, the largest first, to the split that most lacks images of its classes."""
    codes, names = np.unique(labels, return_inverse=True)[1], _SPLITS[len(shares)]
    lacking = np.outer(shares, np.bincount(codes)) / sum(shares)
    members, chosen = members_of(groups, 1), np.empty(len(codes), int)
    shuffled = check_random_state(random_state).permutation(len(members))
    for rows in sorted((members[number] for number in shuffled), key=len, reverse=True):
        room = lacking[:, codes[rows]].mean(axis=1)
        # Where it fits, the lack counts by the split's share, or only train would get large groups.
        fits = room >= len(rows)
        chosen[rows] = best = (fits * room / shares if fits.any() else room).argmax()
        np.subtract.at(lacking[best], codes[rows], 1)
    if empty := [name for number, name in enumerate(names) if number not in chosen]:
        raise ValueError(
            f"No image is left for {empty[0]}: the classes have too few separate groups for a "
            "share so small. Give it a larger one."
        )
    return np.array(names)[chosen]


def _undivided(splits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    splits = splits.copy()
    for rows in members_of(groups, 2):
        counts = Counter(splits[rows].tolist())
        splits[rows] = max(counts, key=lambda name: (_is_training(name), counts[name]))
    return splits


def _is_training(split: str) -> bool:
    return "train" in split.lower()


def _without_repeats(rows: Bunch, places: Sequence[tuple[str, str]]) -> list[int]:
    """One row for each file or box in each folder, with a file's own name rather than a link's."""
    found: dict[Hashable, int] = {}
    for row in np.argsort(rows.are_links, kind="stable").tolist():
        found.setdefault((rows.sources[row], places[row]), row)
    return sorted(found.values())


def _identity(image: ImageLike) -> Hashable:
    """The real file, and any box."""
    file = os.path.realpath(source) if isinstance(source := source_image(image), str) else None
    return file, image.box if isinstance(image, Crop) else None


def _folder_name(text: str) -> str:
    """A name that stays in its parent folder, on any system, and that loaders do not skip."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)
    return f"%{ord(name[0]):02X}{name[1:]}" if is_clutter(name) else name


def _make_folders(root: Path, places: Sequence[tuple[str, str]]) -> None:
    for split, label in places:
        try:
            root.joinpath(*map(_folder_name, (split, label))).mkdir(
                parents=True, exist_ok=not label
            )
        except FileExistsError as error:
            raise FileExistsError(
                f"The label {label!r} would share its folder with another, such as one that "
                "differs only in case. Rename it in the table."
            ) from error


def _new_names(images: Sequence[ImageLike], places: Sequence[tuple[str, str]]) -> list[Path]:
    """A relative path for each image. No two are the same, even where case does not count."""
    files, counts = [], Counter[str]()
    for row, (image, place) in enumerate(zip(images, places, strict=True)):
        source = Path(image_name(image, row))
        name = f"{source.stem}.png" if isinstance(image, Crop) else source.name
        file = wanted = Path(*map(_folder_name, place), name)
        while counts[str(file).casefold()]:
            counts[key := str(wanted).casefold()] += 1
            file = wanted.with_stem(f"{wanted.stem}-{counts[key]}")
        counts[str(file).casefold()] = 1
        files.append(file)
    return files


def _write(image: str | Crop, file: Path, link: bool) -> None:
    if os.path.lexists(file):  # Some file systems take two spellings of an accent for one name.
        raise FileExistsError(f"Two images would be written to {file.name}. Rename one.")
    if isinstance(image, Crop):
        Image.fromarray(read_image(image)).save(file)
    elif link:
        file.symlink_to(os.path.realpath(image))
    else:
        shutil.copy2(image, file)
