"""An audit's findings in words, the worst first, and the page that shows them."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..images import check_images, image_name
from ..tasks import Audit
from ._page import thumbnail, write_page

_MAX_COPIES, _N_EXAMPLES = 4, 2  # Images in an entry: of a group, and of each class or part.
# The title of each kind of finding, and the advice.
_WORDS = {
    "leaks": (
        "Copies and near duplicates across splits",
        "A score on these is inflated. Keep each group in one split.",
    ),
    "conflicts": ("Copies under two labels", "Keep each picture in its right class."),
    "wrong_labels": (
        "Labels that are likely wrong",
        "Each image is followed by its nearest ones in the likelier class. The figure is the "
        "probability that its label is wrong.",
    ),
    "unreadable": ("Unreadable files", "Replace or remove them."),
    "blank": ("Blank images", "Each is of one plain colour."),
    "dark": ("Nearly black images", "They are far darker than the rest."),
    "blown_out": ("Blown-out images", "They are far whiter than the rest."),
    "blurred": ("Badly blurred images", "They are far less sharp than the rest."),
    "outliers": ("Images that fit no class", "They may not belong in the set, or only be unusual."),
    "classes_to_merge": (
        "Classes that look like one",
        "Their images are not told apart. Merge them, unless the difference is a fine one.",
    ),
    "classes_to_split": (
        "Classes that look like two",
        "The two parts have little in common. Split the class if they are different things.",
    ),
    "copies": ("Copies", "Keep the first of each group. The others show nothing that it lacks."),
    "near_duplicates": (
        "Near duplicates",
        "They differ, so delete none unseen. Keep each group together when you split the set.",
    ),
}


class Tile(NamedTuple):
    row: int
    caption: str
    is_subject: bool = False  # Whether the others are only there for comparison.


class Entry(NamedTuple):
    headline: str
    tiles: list[Tile]


class Section(NamedTuple):
    title: str
    advice: str
    n_found: int
    entries: list[Entry]


def audit_sections(result: Audit, max_entries: int) -> list[Section]:
    """Each kind of finding that occurs, the most harmful first, with its first few entries."""
    labels = [str(label) or "no label" for label in result.labels.tolist()]
    copies = set(map(frozenset, result.copies))

    def tiles(rows: Iterable[int]) -> list[Tile]:
        return [Tile(row, labels[row]) for row in rows if row >= 0]

    def wrong_label(row: int) -> Entry:
        doubt = min(result.label_doubt[row], 0.99)
        headline = f"Labelled {labels[row]}, but likely {result.likely_label[row]} ({doubt:.0%})"
        return Entry(headline, [Tile(row, labels[row], True), *tiles(result.neighbors[row])])

    def single(row: int) -> Entry:
        return Entry(f"Labelled {labels[row]}", [Tile(row, "")])

    def group(rows: np.ndarray, by: Any = None) -> Entry:
        """A group, led by its first image and by one for each value of ``by``."""
        kinds = [""] * len(rows) if by is None else [str(by[row]) for row in rows]
        firsts = dict(zip(kinds[::-1], rows[::-1].tolist(), strict=True))
        shown = list(dict.fromkeys([rows[0], *sorted(firsts.values()), *rows]))[:_MAX_COPIES]
        where = "" if by is None else " in " + " and ".join(dict.fromkeys(kinds))
        part = f" ({len(shown)} shown)" if len(shown) < len(rows) else ""
        noun = "copies" if frozenset(rows) in copies else "near duplicates"
        return Entry(f"{len(rows):,} {noun}{where}{part}", tiles(shown))

    def merge(found: Any) -> Entry:
        rows = [row for examples in found.examples for row in examples[:_N_EXAMPLES]]
        first, second = found.labels
        return Entry(f"{first} and {second} (overlap {found.overlap:.0%})", tiles(rows))

    def split(found: Any) -> Entry:
        parts = zip("AB", found.parts, strict=True)
        shown = [Tile(row, f"Part {name}") for name, part in parts for row in part[:_N_EXAMPLES]]
        share = len(found.parts[1]) / sum(map(len, found.parts))
        return Entry(f"{found.label} ({share:.0%} in part B)", shown)

    found = {kind: getattr(result, kind) for kind in result.counts()}
    found["unreadable"] = list(result.unreadable.values())
    # A group that is listed as a leak or a conflict is not listed again.
    listed = {frozenset(rows) for rows in result.leaks + result.conflicts}
    for kind in "copies", "near_duplicates":
        found[kind] = [rows for rows in found[kind] if frozenset(rows) not in listed]
    entry: dict[str, Callable[[Any], Entry]] = {
        "leaks": lambda rows: group(rows, result.splits),
        "conflicts": lambda rows: group(rows, labels),
        "wrong_labels": wrong_label,
        "unreadable": lambda reason: Entry(reason, []),
        "classes_to_merge": merge,
        "classes_to_split": split,
        "copies": group,
        "near_duplicates": group,
    }
    return [
        Section(*_WORDS[kind], len(each), list(map(entry.get(kind, single), each[:max_entries])))
        for kind, each in found.items()
        if len(each)
    ]


def write_audit_report(
    result: Audit, images: Any, path: str | os.PathLike[str], *, max_entries: int = 40
) -> None:
    """Write an audit as one self-contained HTML page of thumbnails. It needs no extra.

    Parameters
    ----------
    result : Audit
        From :func:`~sklearn_semvis.audit`.
    images : sequence of images
        Those that were audited. Files are named by their path within the folder that holds all.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    max_entries : int, default=40
        The most findings of each kind that are shown.
    """
    images = check_images(images)
    if len(images) != len(result.labels):
        raise ValueError(f"The audit is of {len(result.labels):,} images, not {len(images):,}.")
    names = [image_name(image, row) for row, image in enumerate(images)]
    folder = _shared_folder(names)
    write_page(
        "audit.html",
        path,
        result=result,
        sections=audit_sections(result, max_entries),
        folder=Path(folder).name,
        names=names,
        short=lambda text: text.replace(folder, ""),
        thumbnail=lambda row: thumbnail(images[row]),
        n_classes=len(np.unique(result.labels[result.judged])),
    )


def _shared_folder(names: Sequence[str]) -> str:
    """The folder above all of these paths, with its last separator. The rest of it is private."""
    with suppress(ValueError):  # Some are not paths, or are on another drive.
        folder = os.path.commonpath([os.path.dirname(name) for name in names])
        return folder + os.sep if os.path.basename(folder) else ""
    return ""
