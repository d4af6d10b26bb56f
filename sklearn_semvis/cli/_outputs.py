"""The table and the page of thumbnails that a command may write."""

import sys
from collections.abc import Iterable

import sklearn_semvis as sv

from .._utils import check_output_path, printable


def check_outputs(table: str | None, page: str | None, inputs: Iterable[str] = ()) -> None:
    """Fail before the work if either could not be written, or would replace one of ``inputs``."""
    if table:
        check_output_path(table, "table", (".csv",), inputs)
    if page:
        sv.report.check_report_path(page, plots=False)


def announce(*paths: str | None) -> None:
    """Name the files that were written."""
    for path in filter(None, paths):
        print(f"Wrote {printable(path)}", file=sys.stderr)
