"""An audit's findings in words, the worst first, and the page that shows them."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..images import UnreadableImageError, check_images, image_name
from ._page import picture, write_page

if TYPE_CHECKING:
    from ..tasks import Audit

_MAX_COPIES, _N_EXAMPLES = 4, 2  # Images in an entry: of a group, and of each class or part.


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


def audit_sections(result: "Audit", max_entries: int) -> list[Section]:
    """Each kind of finding that occurs, the most harmful first, with its first few entries."""
    labels = [str(label) or "no label" for label in result.labels.tolist()]

    def tiles(rows: Iterable[int]) -> list[Tile]:
        return [Tile(row, labels[row]) for row in rows if row >= 0]

    def wrong_label(row: int) -> Entry:
        doubt = min(result.label_doubt[row], 0.99)
        headline = f"Labelled {labels[row]}, but likely {result.likely_label[row]} ({doubt:.0%})"
        return Entry(headline, [Tile(row, labels[row], True), *tiles(result.neighbors[row])])

    def outlier(row: int) -> Entry:
        return Entry(f"Labelled {labels[row]}", [Tile(row, "")])

    def group(rows: np.ndarray, by: Any = None) -> Entry:
        """The copies, led by one for each value of ``by``."""
        kinds = [""] * len(rows) if by is None else [str(by[row]) for row in rows]
        firsts = dict(zip(kinds[::-1], rows[::-1].tolist(), strict=True))
        shown = list(dict.fromkeys([*sorted(firsts.values()), *rows.tolist()]))[:_MAX_COPIES]
        where = "" if by is None else " in " + " and ".join(dict.fromkeys(kinds))
        part = f" ({len(shown)} shown)" if len(shown) < len(rows) else ""
        return Entry(f"{len(rows):,} copies{where}{part}", tiles(shown))

    def merge(found: Any) -> Entry:
        rows = [row for examples in found.examples for row in examples[:_N_EXAMPLES]]
        first, second = found.labels
        return Entry(f"{first} and {second} (overlap {found.overlap:.0%})", tiles(rows))

    def split(found: Any) -> Entry:
        parts = zip("AB", found.parts, strict=True)
        shown = [Tile(row, f"Part {name}") for name, part in parts for row in part[:_N_EXAMPLES]]
        share = len(found.parts[1]) / sum(map(len, found.parts))
        return Entry(f"{found.label} ({share:.0%} in part B)", shown)

    listed = {rows[0] for rows in result.leaks + result.conflicts}
    kinds: list[tuple[str, str, Any, Callable[[Any], Entry]]] = [
        (
            "Copies across splits",
            "A score on these is inflated. Keep each picture in one split.",
            result.leaks,
            lambda rows: group(rows, result.splits),
        ),
        (
            "Copies under two labels",
            "Keep each picture in its right class.",
            result.conflicts,
            lambda rows: group(rows, labels),
        ),
        (
            "Labels that are likely wrong",
            "Each image is followed by its nearest ones in the likelier class. The figure is the "
            "probability that its label is wrong.",
            result.wrong_labels,
            wrong_label,
        ),
        (
            "Unreadable files",
            "Replace or remove them.",
            list(result.unreadable.values()),
            lambda reason: Entry(reason, []),
        ),
        ("Blank images", "Each is of one plain colour.", result.blank, outlier),
        (
            "Images that fit no class",
            "They may not belong in the set, or only be unusual.",
            result.outliers,
            outlier,
        ),
        (
            "Classes that look like one",
            "Their images are not told apart. Merge them, unless the difference is a fine one.",
            result.classes_to_merge,
            merge,
        ),
        (
            "Classes that look like two",
            "The two parts have little in common. Split the class if they are different things.",
            result.classes_to_split,
            split,
        ),
        (
            "Other copies" if listed else "Copies",
            "Keep one of each group, or keep the group together when you split the set.",
            [rows for rows in result.copies if rows[0] not in listed],
            group,
        ),
    ]
    return [
        Section(title, advice, len(found), [entry(each) for each in found[:max_entries]])
        for title, advice, found, entry in kinds
        if len(found)
    ]


def write_audit_report(
    result: "Audit", images: Any, path: str | os.PathLike[str], *, max_entries: int = 40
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

    def thumbnail(row: int) -> str | None:
        with suppress(UnreadableImageError):  # It may have been removed since.
            return picture(images[row])
        return None

    write_page(
        "audit.html",
        path,
        plots=False,
        result=result,
        sections=audit_sections(result, max_entries),
        folder=Path(folder).name,
        names=names,
        short=lambda text: text.replace(folder, ""),
        thumbnail=thumbnail,
        n_classes=len(np.unique(result.labels[result.judged])),
    )


def _shared_folder(names: Sequence[str]) -> str:
    """The folder above all of these paths, with its last separator. The rest of it is private."""
    with suppress(ValueError):  # Some are not paths, or are on another drive.
        folder = os.path.commonpath([os.path.dirname(name) for name in names])
        return folder + os.sep if os.path.basename(folder) else ""
    return ""
