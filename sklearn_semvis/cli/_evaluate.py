"""``semvis evaluate``: the pair protocol on labelled images."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import sklearn_semvis as sv

from ._console import format_table
from ._images import Data, load_labelled, skipping_unreadable
from ._options import Parser, raster_options, read_mapping, running_options

_SAMPLE_METHODS = ("gist", "imagenet-jc", "imagenet-ch")
_SAMPLE_NOTE = (
    "This is the embedded Fashion-MNIST sample. Its pool shares its ten categories with the "
    "queries, which is easier than the paper's protocol. Add --methods all for every method."
)


def add_parser(semvis: Parser) -> None:
    about = "score methods on pairs of images from unseen classes"
    parser = semvis.add_command("evaluate", run, about)
    parser.add_labelled_images()
    add = parser.add_argument
    parser.add_background_options()
    add(
        "--methods",
        metavar="a,b",
        help="such as gist,best,deep-learned; all leaves out those with a network",
    )
    add("--paper", action="store_true", help="SURF words, k = 400 and unconstrained weights")
    add("--per-class", type=int, metavar="N", help="images of a class in a draw (default: 10)")
    add("--draws", type=int, default=3, metavar="N", help="draws to average (default: 3)")
    add("--seed", type=int, default=0, metavar="N", help="seeds the draws (default: 0)")
    add("--json", action="store_true", help="print JSON, with the curves, in place of the table")
    add("--report", type=Path, metavar="FILE", help="also write an HTML page (extra: plot)")
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """Deselaers and Ferrari's protocol: fit on half of the classes, score all pairs of the other
    half, and swap.
    """
    methods = _method_names(arguments.methods)
    if arguments.report:
        sv.report.check_report_path(arguments.report)
    on_sample = arguments.images is None
    data = load_labelled(arguments)
    pool, mapping = arguments.background, read_mapping(arguments)
    if pool is not None and (raster := raster_options(arguments)):
        pool = sv.recipes.as_pool(pool, n_jobs=arguments.jobs, verbose=True, **raster)
    on_sample_pool = on_sample and pool is None
    if on_sample_pool:
        labelled, gist = (data.background_images, data.background_target), sv.GISTTransformer()
        pool = sv.BackgroundPool.build(*labelled, extractor=gist, n_jobs=arguments.jobs)
        mapping, methods = mapping or data.synsets, methods or list(_SAMPLE_METHODS)
    per_class = 30 if on_sample else 10  # The sample has few classes, so all of it is used.

    def evaluate(data: Data) -> "sv.experiments.PairEvaluation":
        return sv.experiments.evaluate_pairs(
            data.images,
            data.target,
            background=pool,
            methods=methods,
            paper=arguments.paper,
            per_class=per_class if arguments.per_class is None else arguments.per_class,
            draws=arguments.draws,
            random_state=arguments.seed,
            mapping=mapping,
            **running_options(arguments, verbose=True),
        )

    result, data = skipping_unreadable(evaluate, data)
    if not result.methods:
        name, reason = next(iter(result.absent.items()))
        raise ValueError(f"{name} cannot run: {reason}.")
    result.notes.extend([_SAMPLE_NOTE] if on_sample_pool else data.get("notes", []))
    if arguments.json:
        figures = {key: value for key, value in asdict(result).items() if key != "mistakes"}
        print(json.dumps(figures, default=lambda array: array.round(5).tolist()))
    else:
        print(_as_text(result))
    if arguments.report:
        sv.report.write_evaluation_report(result, arguments.report)


def _method_names(option: str | None) -> list[str] | None:
    if option is None:
        return None
    names: list[str] = []
    for name in option.lower().replace(",", " ").split():
        names += sv.recipes.DEFAULT_METHODS if name == "all" else [name]
    for name in names or [option]:
        sv.recipes.check_method_name(name)
    return names


def _as_text(result: "sv.experiments.PairEvaluation") -> str:
    def percent(value: float, interval: tuple[float, float]) -> str:
        return f"{100 * value:.1f}  ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"

    setting = f"{result.n_images:,} images in {result.n_classes} classes, {result.draws} draw(s)."
    if result.pool is not None:
        setting += (
            f" Pool: {result.pool.n_images:,} images in {result.pool.n_categories:,} categories."
        )
    rows = [
        (
            name,
            percent(m.auc, m.auc_interval),
            percent(m.accuracy_at_eer, m.accuracy_interval),
            f"{100 * m.recall_at_1:.1f}",
            f"{100 * m.map_at_r:.1f}",
        )
        for name, m in result.methods.items()
    ]
    header = ["Method", "AUC %", "Accuracy at equal error %", "Recall@1 %", "MAP@R %"]
    parts = [setting, format_table(header, rows)]
    if sweeps := result.auc_by_k:
        header = ["AUC % at k =", *map(str, next(iter(sweeps.values())))]
        by_k = [[name, *(f"{100 * auc:.1f}" for auc in sweeps[name].values())] for name in sweeps]
        parts.append(format_table(header, by_k))
    notes = ["Brackets hold 95% intervals, from resampling the classes."]
    notes += [f"{name} is absent: {reason}." for name, reason in result.absent.items()]
    return "\n\n".join([*parts, "\n".join(notes + result.notes)])
