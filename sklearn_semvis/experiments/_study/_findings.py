"""A study's results in plain words, for the command line and the report alike."""

from typing import Any

import numpy as np

_QUESTIONS = {
    "h1": "Do classes that are close in meaning look alike?",
    "h2": "Does a classifier confuse classes that look alike?",
    "h3": "Does a classifier confuse classes that are close in meaning?",
}
_SHOWS = {True: "shows", False: "does not show", None: "cannot show"}
_DESCRIPTORS = {
    "gist": "GIST",
    "color": "colour",
    "bovw": "visual words",
    "features": "the features",
}
_STRENGTHS = ((0.6, "strongly"), (0.3, "moderately"), (0.1, "weakly"), (0, "but barely"))
# A pair is reported only if its visual and semantic ranks (each from 0 to 1) differ by this much.
_WIDE_GAP = 0.5


def findings(result: Any) -> list[str]:
    """The hypotheses, the sharpest disagreements, then the first analysis of the hierarchy."""
    sentences = [f"{_QUESTIONS[h['name']]} {_answer(h)}" for h in result.hypotheses]
    names = result.names
    for kind, lead in [
        ("look_alike", "Much more alike to look at than in meaning"),
        ("look_different", "Much more alike in meaning than to look at"),
    ]:
        # The most extreme pair may still be a mild one, and then these words would overstate it.
        if pairs := [p for p in result.extreme_pairs(kind, 3) if abs(p["gap"]) >= _WIDE_GAP]:
            named = [f"{names[pair['first']]} and {names[pair['second']]}" for pair in pairs]
            sentences.append(f"{lead}: {'; '.join(named)}.")
    if result.hierarchy:
        (descriptor, _), analysis = next(iter(result.hierarchy.items()))
        for conclusion in analysis.conclusions:
            claim = conclusion["claim"][0].lower() + conclusion["claim"][1:]
            sentences.append(
                f"Judged by {_DESCRIPTORS.get(descriptor, descriptor)}, the data "
                f"{_SHOWS[conclusion['holds']]} that {claim} {conclusion['evidence']}"
            )
    return sentences


def _answer(hypothesis: dict[str, Any]) -> str:
    rho, verdict = hypothesis["rho_off_diagonal"], hypothesis["verdict"]
    if np.isnan(rho):
        return (
            "That cannot be tested here: one side rates all pairs of different classes the same, "
            "as a flat taxonomy or a faultless classifier does."
        )
    evidence = f"ρ = {rho:z.2f} between different classes"
    if verdict == "untestable":
        return f"There is too little data to tell ({evidence}): no result would be significant."
    evidence += f", p = {hypothesis['p_value']:.2g}"
    if verdict == "not supported":
        return f"Not shown: chance could explain it ({evidence})."
    if verdict == "weak":
        return (
            f"Somewhat ({evidence}), but the taxonomy predicts this no better than the bare rule "
            "that different classes look different."
        )
    strength = next(word for least, word in _STRENGTHS if rho >= least)
    return f"Yes, {strength} ({evidence})."
