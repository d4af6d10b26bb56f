"""The report of the pair protocol."""

import os

from ..experiments import PairEvaluation
from ..recipes import METHODS
from ._page import write_page


def write_evaluation_report(result: PairEvaluation, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML page: which method won and by how much, then the curves.

    Parameters
    ----------
    result : PairEvaluation
        From :func:`sklearn_semvis.experiments.evaluate_pairs`.
    path : str or path-like
        The file to write. An existing one is replaced only if its name ends in ``.html``.
    """
    ranked = sorted(result.methods.items(), key=lambda item: -item[1].auc)
    found = _findings(result, [name for name, _ in ranked])
    write_page("evaluation.html", path, result=result, ranked=ranked, about=METHODS, findings=found)


def _findings(result: PairEvaluation, ranked: list[str]) -> list[str]:
    if not ranked:
        return ["No method could run."]
    methods, leader = result.methods, ranked[0]
    top = methods[leader]
    opening = f"“{leader}” scores highest. It" if len(ranked) > 1 else f"“{leader}”"
    findings = [
        f"{opening} ranks a same-class pair ahead of a different-class pair {top.auc:.1%} of the "
        f"time, where chance is 50%. Set to make both kinds of mistake equally often, it judges "
        f"{top.accuracy_at_eer:.1%} of pairs correctly."
    ]
    if top.auc_interval[0] <= 0.5:
        findings.append("That is not clearly better than chance: its interval reaches 50%.")
    if close := [f"“{name}”" for name in ranked[1:] if methods[name].auc >= top.auc_interval[0]]:
        findings.append(
            f"Its 95% interval takes in the score of {', '.join(close)}, so with other classes "
            "the order may change."
        )
    direct = next((name for name in ("gist", "direct") if name in methods), None)
    if direct and "imagenet-ch" in methods:
        gain = 100 * (methods["imagenet-ch"].auc - methods[direct].auc)
        findings.append(
            f"Looking the images up in the background pool (“imagenet-ch”) scores {abs(gain):.1f} "
            f"points {'more' if gain >= 0 else 'less'} than comparing them directly (“{direct}”)."
        )
    return findings
