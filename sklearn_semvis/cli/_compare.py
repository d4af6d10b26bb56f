"""``semvis compare``: the distance between two images, and why."""

import argparse
from typing import Any

import sklearn_semvis as sv

from .._utils import printable
from ._background import add_background_options, read_mapping
from ._images import add_raster_options, raster_options
from ._table import format_table

_DIRECT_METHODS = ("gist", "color", "deep")
_METHODS = (*_DIRECT_METHODS, "imagenet-jc", "imagenet-ch", "combined", "best")
_N_SHOWN = 5


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="say whether two images show the same category, and why",
        description="With no background, the two descriptors are compared directly.",
    )
    parser.add_argument("a", metavar="A", help="an image file")
    parser.add_argument("b", metavar="B", help="another")
    add_background_options(parser)
    parser.add_argument(
        "--method",
        metavar="NAME",
        choices=_METHODS,
        help=f"{', '.join(_METHODS)} (default: best with a background, gist without)",
    )
    add_raster_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from .._utils import apply_steps
    from ..distances import unwrap_distance
    from ..pool import has_images
    from ..recipes import as_pool

    raster = raster_options(arguments)
    pair = sv.images.as_rasters([arguments.a, arguments.b], **raster)
    for image in pair:
        sv.images.read_image(image, size=32)  # A bad path fails now, before the pool is built.
    mapping, pool, default = read_mapping(arguments), None, "gist"
    if arguments.background is not None:
        pool = as_pool(arguments.background, n_jobs=-1, verbose=True, **raster)
        default = "best" if has_images(pool) else "imagenet-ch"
    name = arguments.method or default
    model = _fitted(name, pair, pool, mapping)
    steps, distance = unwrap_distance(model)
    value = float(distance.paired_distances(*(apply_steps(steps, [image]) for image in pair))[0])
    print(f"Method: {name} ({sv.recipes.METHODS[name]})\nDistance: {value:.4g}")
    print(_verdict(value, distance.operating_point_))
    if pool is not None and pool.extractor is not None and name not in _DIRECT_METHODS:
        if not isinstance(distance, sv.ImageNetDistance):
            print("\nThe method weighs several cues. For context, each image's pool neighbours:")
            distance = _fitted("imagenet-ch", pair, pool, mapping)
        print(_reasons(distance.explain(*pair)))


def _fitted(name: str, pair: list[str], pool: Any, mapping: Any) -> Any:
    from .._utils import sample_for_pairs
    from ..pool import has_images
    from ..recipes import check_pool_takes_images

    try:
        check_pool_takes_images(name, pool)
        model = sv.recipes.make_method(name, pool, mapping=mapping, n_jobs=-1, verbose=True)
    except sv.recipes.MethodUnavailableError as error:
        raise ValueError(f"{name} cannot run: {error}.") from error
    if name in (*_DIRECT_METHODS, "combined") and pool is not None and has_images(pool):
        # These methods get no threshold from a pool, so they are fitted on a sample of its images.
        rows = sample_for_pairs(pool.codes, 500)
        return model.fit([pool.images[row] for row in rows], pool.codes[rows])
    return model.fit(pair)


def _verdict(distance: float, point: Any) -> str:
    if point is None:
        return "No verdict: a threshold needs a --background with images of two classes or more."
    verdict = "same category" if distance <= point.threshold else "different categories"
    right, wrong = point.true_positive_rate, point.false_positive_rate
    return (
        f"Verdict: {verdict} (threshold {point.threshold:.4g})\n"
        f"On the pool's own images, this threshold is right on {right:.0%} of same-category pairs "
        f"and wrong on {1 - right:.0%};\nit is right on {1 - wrong:.0%} of different-category "
        f"pairs and wrong on {wrong:.0%}.\n"
        "Two images of a kind that the pool lacks are called the same more often than that."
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
