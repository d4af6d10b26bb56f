"""``semvis compare``: whether two images show the same category, and why."""

import argparse
import io
import math
from pathlib import Path
from typing import Any

import sklearn_semvis as sv

from .._utils import check_output_path, import_extra, printable, write_output
from ._background import add_background_options, read_mapping
from ._images import add_label_option, add_raster_options, raster_options, skipping_unreadable
from ._table import format_table

_DIRECT_METHODS = ("gist", "color", "deep", "deep-learned")
_METHODS = (*_DIRECT_METHODS, "imagenet-jc", "imagenet-ch", "imagenet-soft", "combined", "best")
_VERDICTS = {"same": "same category", "different": "different categories", "unsure": "unsure"}
_GIVE_EXAMPLES = "Give --examples with your own images of this kind"
_PLOT_SUFFIXES = ".png", ".pdf", ".svg"
_N_SHOWN = 5


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="say whether two images show the same category, and why",
        description="The two images are enough. --examples makes the verdict surer.",
    )
    parser.add_argument("a", metavar="A", help="an image file")
    parser.add_argument("b", metavar="B", help="another")
    parser.add_argument(
        "--examples",
        metavar="IMAGES",
        help="your own images to fit on first: class folders, a table, or an unlabelled folder",
    )
    add_label_option(parser)
    parser.add_argument(
        "--prior",
        type=float,
        default=0.5,
        metavar="P",
        help="the share of same-category pairs among those that you compare (default: 0.5)",
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the regions that match, as PNG, PDF or SVG"
    )
    add_background_options(parser)
    parser.add_argument(
        "--method",
        metavar="NAME",
        choices=_METHODS,
        help=f"{', '.join(_METHODS)} (default: best with a background, else deep-learned)",
    )
    add_raster_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from ..pool import has_images
    from ..recipes import as_pool

    if arguments.plot:
        _check_plot_path(arguments)
    raster = raster_options(arguments)
    pair = sv.images.image_array(sv.images.as_rasters([arguments.a, arguments.b], **raster))
    for image in pair:
        sv.images.read_image(image, size=32)  # A bad path fails now, before anything is fitted.
    pool, default = None, "deep-learned"
    if arguments.background is not None:
        pool = as_pool(arguments.background, n_jobs=-1, verbose=True, **raster)
        default = "best" if has_images(pool) else "imagenet-ch"
    name = arguments.method or default
    if arguments.plot and name != "deep-learned":
        raise ValueError(f"--plot needs the method deep-learned, not {name}.")

    if name == "deep-learned" and pool is None and arguments.examples is None:
        model, result = None, sv.compare(pair[:1], pair[1:], prior=arguments.prior)
        print(
            f"Method: DINOv2-small, on these two images alone\nDistance: {result.distance[0]:.4g}"
        )
        print(f"Verdict: {_VERDICTS[result.verdict[0]]}\n{_probability(result)}")
        if result.verdict[0] == "unsure":
            print(f"{_GIVE_EXAMPLES} for a surer verdict.")
    else:
        model = _fitted(name, pair, pool, arguments)
        _print_comparison(name, model, pair, pool, arguments)
    if arguments.plot:
        display = sv.plotting.MatchingRegionsDisplay.from_estimator(model, *pair)
        display.figure_.savefig(buffer := io.BytesIO(), format=arguments.plot.suffix[1:], dpi=150)
        write_output(arguments.plot, buffer.getvalue())


def _check_plot_path(arguments: argparse.Namespace) -> None:
    import_extra("matplotlib", extra="plot", needed_for="--plot")
    check_output_path(arguments.plot, "plot", _PLOT_SUFFIXES, [arguments.a, arguments.b])
    if arguments.plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise ValueError(f"--plot takes a name that ends in one of {', '.join(_PLOT_SUFFIXES)}.")


def _fitted(name: str, pair: Any, pool: Any, arguments: argparse.Namespace) -> Any:
    from .._utils import sample_for_pairs
    from ..pool import has_images
    from ..recipes import check_pool_takes_images

    try:
        check_pool_takes_images(name, pool)
        mapping = read_mapping(arguments)
        model = sv.recipes.make_method(name, pool, mapping=mapping, n_jobs=-1, verbose=True)
    except sv.recipes.MethodUnavailableError as error:
        raise ValueError(f"{name} cannot run: {error}.") from error
    if arguments.examples is not None:
        examples = _examples(arguments)
        return skipping_unreadable(lambda data: model.fit(data.images, data.target), examples)[0]
    if name in (*_DIRECT_METHODS, "combined") and pool is not None and has_images(pool):
        # These methods get no threshold from a pool, so they are fitted on a sample of its images.
        rows = sample_for_pairs(pool.codes, 500)
        return model.fit(pool.images[rows], pool.codes[rows])
    return model.fit(pair)


def _examples(arguments: argparse.Namespace) -> Any:
    """The labelled images, or else those of a folder that has no folders in it, with no target."""
    from sklearn.utils import Bunch

    path = Path(arguments.examples).expanduser()
    is_flat = path.is_dir() and not any(child.is_dir() for child in path.glob("[!.]*"))
    if is_flat and (files := sv.datasets.list_images(path)):
        data = Bunch(images=sv.images.image_array(files), target=None)
    else:
        data = sv.datasets.load_dataset(path, boxes=False, label_column=arguments.label_column)
    data.images = sv.images.as_rasters(data.images, **raster_options(arguments))
    return data


def _print_comparison(
    name: str, model: Any, pair: Any, pool: Any, arguments: argparse.Namespace
) -> None:
    from ..distances import Resemblance, unwrap_distance

    distance = unwrap_distance(model)[1]
    value = sv.image_distances(model, pair[:1], pair[1:])[0, 0]
    print(f"Method: {name} ({sv.recipes.METHODS[name]})\nDistance: {value:.4g}")
    is_like_pool = pool is not None and Resemblance(pool).holds_for(pair)
    if arguments.examples is not None:
        result = sv.compare(pair[:1], pair[1:], model, prior=arguments.prior)
        print(f"Verdict: {_VERDICTS[result.verdict[0]]}")
        print(_probability(result) or _unlabelled_rate(distance.operating_point_))
    elif pool is not None and not is_like_pool:
        print("No verdict: these images are unlike the pool's, so its threshold would not hold.")
        print(f"{_GIVE_EXAMPLES}, or leave out --background and --method.")
    elif distance.operating_point_ is None:
        print("No verdict: a threshold needs a --background with images of two classes or more.")
    else:
        result = sv.compare(pair[:1], pair[1:], model, prior=arguments.prior)
        print(f"{_pool_verdict(value, distance.operating_point_)}\n{_probability(result)}")

    if isinstance(distance, sv.ImageNetDistance):
        print(_reasons(distance.explain(*pair)))
    elif is_like_pool and pool.extractor is not None and name not in _DIRECT_METHODS:
        print("\nThe method weighs several cues. For context, each image's pool neighbours:")
        print(_reasons(sv.ImageNetDistance(pool, n_jobs=-1).fit(pair).explain(*pair)))


def _probability(result: Any) -> str:
    if math.isnan(probability := result.probability[0]):
        return ""
    # No calibration is good enough to state certainty.
    shown = "under 1%" if probability < 0.01 else f"{probability:.0%}"
    shown = "over 99%" if probability > 0.99 else shown
    prior = f"{100 * result.prior:.3g}%"
    return f"Probability of the same category: {shown}, if {prior} of such pairs are (--prior)."


def _unlabelled_rate(point: Any) -> str:
    return (
        f"The threshold, {point.threshold:.4g}, accepts about {point.false_positive_rate:.0%} of "
        "different-category pairs. A probability needs examples in class folders."
    )


def _pool_verdict(distance: float, point: Any) -> str:
    verdict = _VERDICTS["same" if distance <= point.threshold else "different"]
    right, wrong = point.true_positive_rate, point.false_positive_rate
    return (
        f"Verdict: {verdict} (threshold {point.threshold:.4g})\n"
        f"On the pool's own images, this threshold is right on {right:.0%} of same-category pairs "
        f"and wrong on {1 - right:.0%};\nit is right on {1 - wrong:.0%} of different-category "
        f"pairs and wrong on {wrong:.0%}."
    )


def _reasons(explanation: Any) -> str:
    parts = []
    for title, categories in (
        ("Brought together by", explanation.together),
        ("Kept apart by", explanation.apart),
    ):
        rows = [(c.name, f"{c.count_a:.3g}", f"{c.count_b:.3g}") for c in categories[:_N_SHOWN]]
        table = format_table((title, "Neighbours of A", "Neighbours of B"), rows)
        parts.append(table if rows else f"{title} no category.")
    shared = [f"Pool images near both: {len(explanation.shared)}"]
    for neighbor in explanation.shared[:_N_SHOWN]:
        where = neighbor.image if isinstance(neighbor.image, str) else f"row {neighbor.row}"
        shared.append(printable(f"  {neighbor.name}: {where}"))
    return "\n" + "\n\n".join([*parts, "\n".join(shared)])
