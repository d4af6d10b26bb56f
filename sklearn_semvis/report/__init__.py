"""Results as self-contained HTML pages. They need the extra ``plot``."""

from ._evaluation import write_evaluation_report
from ._page import check_report_path
from ._study import write_study_report

__all__ = ["check_report_path", "write_evaluation_report", "write_study_report"]
