"""A study's results in plain words, for the command line and the report alike."""

from typing import Any

import numpy as np

from ._descriptors import DESCRIPTOR_WORDS
from ._summary import StudySummary

_QUESTIONS = {
    "h1": "Do classes that are close in meaning look alike?",
    "h2": "Does a classifier confuse classes that look alike?",
    "h3": "Does a classifier confuse classes that are close in meaning?",
}
_LIKENESS = {"h2": "look more alike", "h3": "are closer in meaning"}
_PAIR_LEADS = {
    "look_alike": "Much more alike to look at than in meaning",
    "look_different": "Much more alike in meaning than to look at",
    "most_alike": "Most alike to look at",
    "most_confused": "Most often confused",
}
_HIERARCHY_CLAIMS = {
    "scale": "narrower categories vary less",
    "distance": "looks drift apart with meaning",
    "separability": "related classes form groups that look distinct",
}
_SHOWS = {True: "shows", False: "does not show", None: "cannot show"}
_STRENGTHS = ((0.6, "strongly"), (0.3, "moderately"), (0.1, "weakly"), (0, "but barely"))
_ADVICE = {
    "strongly": "The hierarchy is a good guide to how these classes look.",
    "moderately": "The hierarchy is a fair guide to how these classes look, with exceptions.",
    "weakly": "The hierarchy is only a rough guide to how these classes look.",
    "but barely": "The hierarchy says very little about how these classes look.",
}
_SEPARATIONS = ((0.9, "well"), (0.7, "fairly well"), (0.4, "only in part"), (0, "poorly"))


def conclusion(summary: StudySummary) -> list[str]:
    """Whether the hierarchy fits, then whether the classes can be told apart, and how surely."""
    return [_fit_of_hierarchy(summary.hypotheses[0]), _separation(summary)]


def findings(summary: StudySummary, names: dict[Any, str]) -> list[str]:
    """The hypotheses, the most marked pairs of classes, then the analysis of the hierarchy."""
    sentences = [f"{_QUESTIONS[h['name']]} {_answer(h)}" for h in summary.hypotheses]
    pairs = summary.notable_pairs(3)
    for kind, lead in _PAIR_LEADS.items():
        if named := [f"{names[pair['first']]} and {names[pair['second']]}" for pair in pairs[kind]]:
            sentences.append(f"{lead}: {'; '.join(named)}.")
    if summary.hierarchy:
        claims: dict[str, list[str]] = {}
        for c in summary.hierarchy.conclusions:
            claims.setdefault(_SHOWS[c["holds"]], []).append(_HIERARCHY_CLAIMS[c["name"]])
        shown = [f"{verb} that {', and that '.join(them)}" for verb, them in claims.items()]
        sentences.append(f"Along the hierarchy: the data {'. It '.join(shown)}.")
    for kind, lead in ("best", "The most uniform classes"), ("worst", "The most varied classes"):
        if named := [record["name"] for record in summary.prototypes[kind]]:
            sentences.append(f"{lead}: {', '.join(named)}.")
    return sentences


def _strength(rho: float) -> str:
    return next(word for least, word in _STRENGTHS if rho >= least)


def _fit_of_hierarchy(h1: dict[str, Any]) -> str:
    if h1["verdict"] == "untestable":
        return (
            "Whether the hierarchy fits the images cannot be told. That takes more classes, in a "
            "hierarchy with groups of them."
        )
    if h1["verdict"] == "not supported":
        return (
            "The hierarchy is not shown to fit the images. With the classes shuffled, it fits as "
            f"well {h1['p_value']:.0%} of the time."
        )
    low, high = (_strength(max(end, 0)).removeprefix("but ") for end in h1["rho_interval"])
    certainty = "very unlikely" if h1["p_value"] <= 0.005 else "unlikely"
    extent = low if low == high else f"somewhere between {low} and {high}"
    return (
        f"{_ADVICE[_strength(h1['rho_off_diagonal'])]} Looks follow meaning {extent}, and that is "
        f"{certainty} to be chance (p = {h1['p_value']:.2g})."
    )


def _separation(summary: StudySummary) -> str:
    chance, interval = 1 / len(summary.visual), summary.accuracy_interval
    how = next(word for least, word in _SEPARATIONS if summary.accuracy >= least)
    descriptor = DESCRIPTOR_WORDS[summary.descriptor]
    judge = descriptor if summary.is_default_classifier else "your classifier"
    lead = f"The classes are told apart {how} by {judge}."
    if (interval or [summary.accuracy])[0] <= chance:
        lead = f"The classes are told apart no better by {judge} than by chance."
    spread = "95% interval {:.1%} to {:.1%}; ".format(*interval) if interval else ""
    figures = f"The classifier is {summary.accuracy:.1%} accurate ({spread}chance is {chance:.1%})."
    if not np.isnan(summary.auc):
        figures += (
            f" By {descriptor}, two images of one class are nearer than "
            f"two of different classes {summary.auc:.1%} of the time."
        )
    return f"{lead} {figures}"


def _answer(hypothesis: dict[str, Any]) -> str:
    rho, verdict = hypothesis["rho_off_diagonal"], hypothesis["verdict"]
    if np.isnan(rho):
        return (
            "That cannot be tested here: one side rates all pairs of different classes the same, "
            "as a flat taxonomy or a faultless classifier does."
        )
    evidence = f"ρ = {rho:z.2f}"
    if verdict == "untestable":
        return f"There is too little data to tell ({evidence}): no result would be significant."
    evidence += ", 95% interval {:z.2f} to {:z.2f}".format(*hypothesis["rho_interval"])
    p_value = f"p = {hypothesis['p_value']:.2g}"
    if verdict == "not supported":
        return f"Not shown: chance could explain it ({evidence}, {p_value})."
    if hypothesis["name"] == "h1":
        return f"Yes, {_strength(rho)} ({evidence}, {p_value})."
    # A good classifier confuses so few pairs that ρ is small, whichever pairs they are.
    return (
        f"Yes. On average, the classes in a mistake {_LIKENESS[hypothesis['name']]} than "
        f"{hypothesis['mistake_rank']:.0%} of all pairs, where chance gives 50% ({p_value})."
    )
