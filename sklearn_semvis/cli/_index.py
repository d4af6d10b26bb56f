"""``semvis index`` and ``semvis search``."""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import sklearn_semvis as sv

from .._utils import counted, printable
from ._background import METHODS_WITHOUT_POOL
from ._images import add_raster_options, raster_options
from ._options import Commands, add_running_options
from ._table import format_distance, format_table

_SKIPPED_SHOWN = 10


def add_parser(commands: Commands) -> None:
    index = commands.add_parser(
        "index",
        help="make a folder of images searchable",
        description="Index a folder of images. Run it again to bring the index up to date, or to "
        "resume: only new and changed files are described.",
    )
    add = index.add_argument
    add("images", metavar="FOLDER", help="images at any depth; or a CSV or Parquet table of them")
    add("path", metavar="PATH", help="a folder for the index")
    add(
        "--method",
        metavar="NAME",
        choices=METHODS_WITHOUT_POOL,
        help=f"{', '.join(METHODS_WITHOUT_POOL)} (default: the index's own, or else deep-learned)",
    )
    add("--refit", action="store_true", help="fit the model anew, and describe every image again")
    add("--force", action="store_true", help="let the update drop over half of the images")
    add("--json", action="store_true", help="print JSON, with every skipped image")
    add_raster_options(index)
    add_running_options(index, scheduler=True)
    index.set_defaults(run=_index)

    about = "find the indexed images that are most like others"
    search = commands.add_parser("search", help=about, description=about.capitalize() + ".")
    add = search.add_argument
    add("queries", metavar="QUERY", nargs="+", help="an image file, or a folder of them")
    add("--index", metavar="PATH", required=True, help="as made by `semvis index`")
    add("-k", type=int, default=10, metavar="N", help="results for each query (default: 10)")
    add("--rerank", action="store_true", help="reorder them by the collection's neighbour graph")
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--report", metavar="FILE", help="also write an HTML page of thumbnails")
    add_raster_options(search)
    add_running_options(search)
    search.set_defaults(run=_search)


def _index(arguments: argparse.Namespace) -> None:
    from ..store import SkippedImagesWarning

    start, images, columns = time.perf_counter(), arguments.images, None
    running = {"n_jobs": arguments.jobs, "device": arguments.device}
    if sv.datasets.is_table(images):
        table = sv.datasets.load_image_table(images, labelled=False)
        images, columns = table.images, table.columns
    with warnings.catch_warnings():
        for told_below in SkippedImagesWarning, sv.tasks.OutgrownModelWarning:
            warnings.simplefilter("ignore", told_below)
        index = sv.ImageIndex.build(
            images,
            arguments.path,
            model=arguments.method and sv.recipes.make_method(arguments.method, **running),
            columns=columns,
            refit=arguments.refit,
            force=arguments.force,
            verbose=True,
            **running,
            **raster_options(arguments),
        )
    changes, skipped = index.changes, index.skipped
    if arguments.json:
        summary = {"path": str(index.path), "folder": str(index.folder), "n_images": len(index)}
        more = {"outgrown": index.outgrown, "skipped": [image._asdict() for image in skipped]}
        print(json.dumps(summary | changes._asdict() | more, indent=2))
    else:
        lines = [
            f"{index.path} holds {counted(len(index), 'image')}: "
            f"{changes.n_described:,} described, "
            f"{changes.n_removed:,} removed and {len(skipped):,} skipped as unreadable, in "
            f"{time.perf_counter() - start:,.1f} s.",
            *(f"  {image.reason}" for image in skipped[:_SKIPPED_SHOWN]),
            *["  --json lists them all."] * (len(skipped) > _SKIPPED_SHOWN),
        ]
        print("\n".join(map(printable, lines)))
    if index.outgrown:
        print(
            "semvis: the collection has outgrown what its model was fitted on: half or more of the "
            "images have come since. To fit it to them all, run this again with --refit.",
            file=sys.stderr,
        )


def _search(arguments: argparse.Namespace) -> None:
    if arguments.k < 1:
        raise ValueError(f"-k must be at least 1, not {arguments.k}.")
    if arguments.report:
        sv.report.check_report_path(arguments.report, plots=False)
    index = sv.ImageIndex.open(arguments.index, n_jobs=arguments.jobs, device=arguments.device)
    files = [file for query in arguments.queries for file in _files_of(query)]
    queries = sv.images.as_rasters(files, **_open_options(arguments, index.raster))
    distances, paths = index.search(queries, min(arguments.k, len(index)), rerank=arguments.rerank)
    rankings = [
        [
            {"image": path, "distance": float(f"{value:.7g}")}
            for value, path in zip(*found, strict=True)
        ]
        for found in zip(distances.tolist(), paths, strict=True)
    ]
    entries = [{"query": q, "results": found} for q, found in zip(files, rankings, strict=True)]
    if arguments.json:
        print(json.dumps(entries, indent=2))
    else:
        print("\n\n".join(map(_as_text, entries)))
    if arguments.report:
        sv.report.write_search_report(index, queries, distances, paths, arguments.report)
        print(f"Wrote {printable(arguments.report)}", file=sys.stderr)


def _files_of(query: str) -> list[str]:
    if not Path(query).is_dir():
        return [query]
    if not (files := sv.datasets.list_images(Path(query))):
        raise FileNotFoundError(f"There are no images in {query}.")
    return files


def _open_options(arguments: argparse.Namespace, settled: dict[str, Any]) -> dict[str, Any]:
    """The raster options for the queries, unless the index has settled them otherwise."""
    raster = raster_options(arguments)
    for name, given in raster.items():
        if (own := settled.get(name)) and list(own) != given:
            option = "--" + name.replace("_", "-")
            raise ValueError(f"The index reads queries with its own {option}, {list(own)}.")
    return raster


def _as_text(entry: dict[str, Any]) -> str:
    rows = [(format_distance(found["distance"]), found["image"]) for found in entry["results"]]
    return format_table(("Distance", f"Images like {entry['query']}"), rows)
