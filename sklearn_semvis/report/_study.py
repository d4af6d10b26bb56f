"""The report of a study."""

import os

import sklearn_semvis as sv

from ..experiments import StudyResult
from ._page import write_page


def write_study_report(result: StudyResult, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML page: a study's findings, then its plots and pictures.

    Parameters
    ----------
    result : StudyResult
        From :func:`sklearn_semvis.experiments.study`.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    """
    summary, analysis_name = result.summary, sv.plotting.analysis_name
    descriptor = sv.experiments.DESCRIPTOR_WORDS[summary.descriptor]
    analyses = {analysis_name(*key): analysis for key, analysis in result.hierarchy.items()}
    if summary.hierarchy and summary.hierarchy not in analyses.values():
        analyses = {analysis_name(descriptor, "full"): summary.hierarchy} | analyses
    write_page(
        "study.html",
        path,
        result=result,
        findings=result.findings,
        names=result.names,
        descriptor=descriptor,
        analyses=analyses,
        views={view: sv.plotting.VIEW_NAMES[view] for _, view in result.hierarchy},
        depths=_contrasting_depths(result),
    )


def _contrasting_depths(result: StudyResult) -> list[int]:
    """A shallow and a deep level, each with enough categories for a histogram, or none."""
    if not result.hierarchy:
        return []
    levels = next(iter(result.hierarchy.values())).scale_by_depth
    full = levels["depth"][levels["n_categories"] >= 8].tolist()
    return [full[0], full[-1]] if full and full[-1] - full[0] >= 3 else []
