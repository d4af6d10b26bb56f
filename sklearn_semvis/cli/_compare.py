"""``semvis compare``: whether two images show the same category, and why."""

from __future__ import annotations

import argparse
import io
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sklearn_semvis as sv

from .._utils import check_output_path, import_extra, sample_for_pairs, write_output
from ._console import format_distance
from ._explain import reasons, reasons_as_text
from ._images import load_images, skipping_unreadable
from ._options import Parser, raster_options, read_mapping, running_options

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from ..images import ImageArray

_DIRECT_METHODS = sv.recipes.methods_needing("nothing", "network")
_METHODS = (*_DIRECT_METHODS, *sv.recipes.methods_needing("pool"))
_VERDICTS = {"same": "same category", "different": "different categories", "unsure": "unsure"}
_GIVE_EXAMPLES = "Give --examples with your own images of this kind"
_ALONE = "DINOv2-small, on these two images alone"
_PLOT_SUFFIXES = ".png", ".pdf", ".svg"


@dataclass
class _Answer:
    """What is printed, as text or as JSON. If there is no verdict, the notes say why."""

    method: str
    description: str
    distance: float
    prior: float
    verdict: str | None = None
    probability: float | None = None
    notes: list[str] = field(default_factory=list)
    reasons: dict[str, Any] | None = None


def add_parser(semvis: Parser) -> None:
    about = "say whether two images show the same category, and why"
    parser = semvis.add_command("compare", run, about)
    add = parser.add_argument
    add("a", metavar="A", help="an image file")
    add("b", metavar="B", help="another")
    about = "your own images to fit on first: class folders, a table, or an unlabelled folder"
    add("--examples", metavar="IMAGES", help=about)
    parser.add_label_option()
    about = "the share of same-category pairs among those that you compare (default: 0.5)"
    add("--prior", type=float, default=0.5, metavar="P", help=about)
    add("--plot", type=Path, metavar="FILE", help="draw the regions that match, as PNG, PDF or SVG")
    add("--json", action="store_true", help="print JSON in place of text")
    parser.add_background_options()
    about = f"{', '.join(_METHODS)} (default: best with a background, else deep-learned)"
    add("--method", metavar="NAME", choices=_METHODS, help=about)
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """The two images are enough. --examples makes the verdict surer."""
    if arguments.plot:
        _check_plot_path(arguments)
    raster = raster_options(arguments)
    pair = sv.images.image_array(sv.images.as_rasters([arguments.a, arguments.b], **raster))
    for image in pair:
        sv.images.read_image(image, size=32)  # A bad path fails now, before anything is fitted.
    pool, default = None, "deep-learned"
    if arguments.background is not None:
        pool = sv.recipes.as_pool(
            arguments.background, n_jobs=arguments.jobs, verbose=True, **raster
        )
        default = "best" if sv.pool.has_images(pool) else "imagenet-ch"
    name = arguments.method or default
    if arguments.plot and name not in ("deep-learned", "deep-fused"):
        raise ValueError(f"--plot needs the method deep-learned or deep-fused, not {name}.")

    if name == "deep-learned" and pool is None and arguments.examples is None:
        model, answer = None, _Answer(name, _ALONE, math.nan, arguments.prior)
        answer.distance = _judge(answer, None, pair, arguments)
    else:
        model = _fitted(name, pair, pool, arguments)
        answer = _answer(name, model, pair, pool, arguments)
    print(json.dumps(vars(answer), indent=2) if arguments.json else _as_text(answer))
    if arguments.plot:
        display = sv.plotting.MatchingRegionsDisplay.from_estimator(model, *pair)
        display.figure_.savefig(buffer := io.BytesIO(), format=arguments.plot.suffix[1:], dpi=150)
        write_output(arguments.plot, buffer.getvalue())


def _check_plot_path(arguments: argparse.Namespace) -> None:
    import_extra("matplotlib", extra="plot", needed_for="--plot")
    check_output_path(arguments.plot, "plot", _PLOT_SUFFIXES, [arguments.a, arguments.b])
    if arguments.plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"--plot takes a name that ends in one of {', '.join(_PLOT_SUFFIXES)}.")


def _fitted(
    name: str, pair: ImageArray, pool: sv.BackgroundPool | None, arguments: argparse.Namespace
) -> BaseEstimator:
    options = running_options(arguments, verbose=True)
    try:
        sv.recipes.check_pool_takes_images(name, pool)
        model = sv.recipes.make_method(name, pool, mapping=read_mapping(arguments), **options)
    except sv.recipes.MethodUnavailableError as error:
        raise ValueError(f"{name} cannot run: {error}.") from error
    if arguments.examples is not None:
        column = arguments.label_column
        examples = load_images(arguments.examples, arguments, boxes=False, label_column=column)
        examples.target = examples.target if len(examples.target_names) else None
        return skipping_unreadable(lambda data: model.fit(data.images, data.target), examples)[0]
    if name in (*_DIRECT_METHODS, "combined") and pool is not None and sv.pool.has_images(pool):
        # These methods get no threshold from a pool, so they are fitted on a sample of its images.
        rows = sample_for_pairs(pool.codes, 500)
        return model.fit(pool.images[rows], pool.codes[rows])  # type: ignore[index, call-overload]
    return model.fit(pair)


def _answer(
    name: str,
    model: BaseEstimator,
    pair: ImageArray,
    pool: sv.BackgroundPool | None,
    arguments: argparse.Namespace,
) -> _Answer:
    distance = sv.distances.unwrap_distance(model)[1]
    value = float(sv.image_distances(model, pair[:1], pair[1:])[0, 0])
    answer = _Answer(name, f"{name} ({sv.recipes.METHODS[name]})", value, arguments.prior)
    point, notes = distance.operating_point_, answer.notes
    has_examples = arguments.examples is not None
    is_like_pool = pool is not None and sv.distances.PoolReference(pool).resembles(pair)
    if not has_examples and pool is not None and not is_like_pool:
        notes.append(
            "No verdict: these images are unlike the pool's, so its threshold would not hold."
        )
        notes.append(f"{_GIVE_EXAMPLES}, or leave out --background and --method.")
    elif not has_examples and pool is None and name == "deep-fused":
        notes.append(f"Without --examples, the verdict is from {_ALONE}.")
        _judge(answer, None, pair, arguments)
    elif not has_examples and point is None:
        notes.append(
            "No verdict: a threshold needs --examples, or a --background with two classes or more."
        )
        notes.append("Without --method and --background, the two images are enough.")
    else:
        _judge(answer, model, pair, arguments)
        if point and answer.probability is None:
            notes.append(_unlabelled_rate(point))
        elif point and not has_examples:
            notes.append(_pool_rates(point))

    if isinstance(distance, sv.ImageNetDistance):
        answer.reasons = reasons(distance.explain(*pair))
    elif pool and is_like_pool and pool.extractor is not None and name not in _DIRECT_METHODS:
        notes.append("The method weighs several cues. For context, each image's pool neighbours:")
        lookup = sv.ImageNetDistance(pool, n_jobs=arguments.jobs).fit(pair)
        answer.reasons = reasons(lookup.explain(*pair))
    return answer


def _judge(
    answer: _Answer, model: BaseEstimator | None, pair: ImageArray, arguments: argparse.Namespace
) -> float:
    """Fill in the verdict, and return the distance that it rests on."""
    options = running_options(arguments, prior=arguments.prior)
    try:
        result = sv.compare(pair[:1], pair[1:], model, **options)
    except sv.distances.NoVerdictError as error:  # Its advice is for Python.
        raise ValueError(
            f"There are too few examples like these images for a verdict. {_GIVE_EXAMPLES}: "
            f"{sv.distances.MIN_CLASSES} or more classes, with two or more images in some, or for "
            f"a network or a pool, {sv.distances.MIN_UNLABELLED} images without labels. Without "
            "--examples, --method and --background, the two images are enough."
        ) from error
    answer.verdict = str(result.verdict[0])
    answer.probability = None if math.isnan(result.probability[0]) else float(result.probability[0])
    if answer.verdict == "unsure":
        answer.notes += [str(result.reason[0]), f"{_GIVE_EXAMPLES} for a surer verdict."]
    return float(result.distance[0])


def _as_text(answer: _Answer) -> str:
    lines = [f"Method: {answer.description}", f"Distance: {format_distance(answer.distance)}"]
    if answer.verdict is not None:
        lines.append(f"Verdict: {_VERDICTS[answer.verdict]}")
    if answer.probability is not None:
        lines.append(_probability(answer.probability, answer.prior))
    why = [] if answer.reasons is None else [reasons_as_text(answer.reasons)]
    return "\n".join(lines + answer.notes + why)


def _probability(probability: float, prior: float) -> str:
    # No calibration is good enough to state certainty.
    shown = "under 1%" if probability < 0.01 else f"{probability:.0%}"
    shown = "over 99%" if probability > 0.99 else shown
    share = f"{100 * prior:.3g}%"
    return f"Probability of the same category: {shown}, if {share} of such pairs are (--prior)."


def _unlabelled_rate(point: sv.metrics.OperatingPoint) -> str:
    return (
        f"The threshold, {point.threshold:.4g}, accepts about {point.false_positive_rate:.0%} of "
        "different-category pairs. A probability needs examples in class folders."
    )


def _pool_rates(point: sv.metrics.OperatingPoint) -> str:
    return (
        f"On the pool's own images, a plain yes or no at the distance {point.threshold:.4g} is "
        f"wrong on {1 - point.true_positive_rate:.0%} of same-category pairs and on "
        f"{point.false_positive_rate:.0%} of different-category pairs."
    )
