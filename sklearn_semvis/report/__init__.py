"""Results as self-contained HTML pages. Those with plots need the extra ``plot``."""

from ._audit import audit_sections, write_audit_report
from ._drift import write_drift_report
from ._evaluation import write_evaluation_report
from ._groups import write_group_report
from ._label import write_label_report
from ._page import check_report_path
from ._search import write_search_report
from ._study import write_study_report

__all__ = [
    "audit_sections",
    "check_report_path",
    "write_audit_report",
    "write_drift_report",
    "write_evaluation_report",
    "write_group_report",
    "write_label_report",
    "write_search_report",
    "write_study_report",
]
