"""``semvis index`` and ``semvis search``."""

import argparse
import fnmatch
import glob
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import sklearn_semvis as sv

from .. import store
from .._utils import counted, printable
from ._console import format_distance, format_skipped, format_table
from ._images import readable_part
from ._options import Parser, raster_options, running_options
from ._outputs import announce, check_outputs

_QUICK_SCAN = 500_000  # Queries times images.


def add_parser(semvis: Parser) -> None:
    index = semvis.add_command("index", _index, "make a folder of images searchable")
    add = index.add_argument
    add("images", metavar="FOLDER", help="images at any depth; or a CSV or Parquet table of them")
    add("path", metavar="PATH", help="a folder for the index")
    index.add_method_option("the model, unless the index has one", default=None)
    add("--text", action="store_true", help="make it searchable with words too (813 MB download)")
    add("--refit", action="store_true", help="fit the model anew, and describe every image again")
    add("--force", action="store_true", help="let the update drop over half of the images")
    add("--json", action="store_true", help="print JSON, with every skipped image")
    index.add_image_options()

    about = "find the indexed images that are most like others, or that match words"
    search = semvis.add_command("search", _search, about)
    add = search.add_argument
    add("queries", metavar="QUERY", nargs="*", help="an image file, or a folder of them")
    add("--index", metavar="PATH", required=True, help="as made by `semvis index`")
    add("--text", metavar="WORDS", action="append", default=[], help="what the images should show")
    examples: dict[str, Any] = {"metavar": "IMAGE", "nargs": "+", "action": "extend", "default": []}
    add("--like", **examples, help="make one ranking from these examples and any QUERY")
    add("--unlike", **examples, help="and from these, which are not what you want")
    add(
        "--among",
        metavar="GLOB_OR_TABLE",
        help="only images that match a pattern, as '2024/*' in quotes, or that a table lists",
    )
    add("-k", type=int, default=10, metavar="N", help="results for each query (default: 10)")
    add("--rerank", action="store_true", help="reorder them by the collection's neighbour graph")
    add("--json", action="store_true", help="print JSON in place of the tables")
    add("--report", metavar="FILE", help="also write an HTML page of thumbnails")
    search.add_image_options()


def _index(arguments: argparse.Namespace) -> None:
    """Index a folder of images. Run it again to bring the index up to date, or to resume: only new
    and changed files are described.
    """
    start, images, columns = time.perf_counter(), arguments.images, None
    running = running_options(arguments)
    if sv.datasets.is_table(images):
        table = sv.datasets.load_image_table(images, labelled=False)
        images, columns = table.images, table.columns
    with warnings.catch_warnings():
        for told_below in store.SkippedImagesWarning, sv.tasks.OutgrownModelWarning:
            warnings.simplefilter("ignore", told_below)
        index = sv.ImageIndex.build(
            images,
            arguments.path,
            model=arguments.method and sv.recipes.make_method(arguments.method, **running),
            text=arguments.text,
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
            *format_skipped([image.reason for image in skipped], "--json"),
        ]
        print("\n".join(map(printable, lines)))
    if index.outgrown:
        print(
            "semvis: the collection has outgrown what its model was fitted on: half or more of the "
            "images have come since. To fit it to them all, run this again with --refit.",
            file=sys.stderr,
        )


def _search(arguments: argparse.Namespace) -> None:
    try:
        _search_for(arguments, _files_of)
    except sv.images.UnreadableImageError:  # Only now is it worth checking each folder's images.
        raster = sv.ImageIndex.open(arguments.index).raster | raster_options(arguments)
        _search_for(arguments, partial(_readable_files_of, raster=raster))


def _search_for(arguments: argparse.Namespace, files_of: Callable[[str], list[str]]) -> None:
    files, liked, unliked = (
        [file for query in given for file in files_of(query)]
        for given in (arguments.queries, arguments.like, arguments.unlike)
    )
    files, texts, by_examples = files + liked, arguments.text, bool(liked or unliked)
    if not (files or texts):
        raise ValueError("Say what to search for: give an image, --text or --like.")
    if by_examples and texts:
        raise ValueError("Search with --text first, and then give its hits to --like and --unlike.")
    if arguments.k < 1:
        raise ValueError(f"-k must be at least 1, not {arguments.k}.")
    check_outputs(None, arguments.report)
    index = sv.ImageIndex.open(arguments.index, **running_options(arguments))
    raster = _open_options(arguments, index.raster)
    queries, unlike = (each and sv.images.as_rasters(each, **raster) for each in (files, unliked))
    among = None if arguments.among is None else _among(arguments.among, index)
    options = {"n_neighbors": min(arguments.k, len(index)), "among": among}

    entries: list[dict[str, Any]] = [{"query": query} for query in files + texts]
    if by_examples:
        entries = [{"query": ", ".join(files), "like": files, "unlike": unliked}]
        distances, paths = found = index.search_examples(queries, unlike, **options)
        rankings = [found]
    else:
        # For a few queries, a whole scan ends sooner than compiled kernels would load.
        recall = 1 if len(files) * len(index) <= _QUICK_SCAN else 0.999
        rankings = []
        if files:
            found = index.search(queries, rerank=arguments.rerank, recall=recall, **options)
            rankings += zip(*found, strict=True)
        if texts:
            rankings += zip(*index.search_text(texts, **options), strict=True)
        distances, paths = zip(*rankings, strict=True)
    for entry, ranking in zip(entries, rankings, strict=True):
        entry["results"] = list(map(_result, *ranking))
    print(json.dumps(entries, indent=2) if arguments.json else "\n\n".join(map(_as_text, entries)))
    if arguments.report:
        sv.report.write_search_report(
            index, queries, distances, paths, arguments.report, texts=texts, unlike=unlike
        )
        announce(arguments.report)


def _result(distance: float, hit: "sv.tasks.Hit") -> dict[str, Any]:
    return {"image": hit, "distance": float(f"{distance:.7g}"), **vars(hit)}


def _among(given: str, index: "sv.ImageIndex") -> list[Any]:
    """The images that a table lists, or a mask of those that a pattern or their folder matches."""
    folder, hits = index.folder, index.paths
    if sv.datasets.is_table(given):
        table = sv.datasets.load_image_table(
            given, labelled=False, folders=[folder, *folder.parents]
        )
        if not any(hit.box for hit in hits):
            return list(map(sv.images.source_image, table.images))
        return sv.datasets.as_crops(table.images, table.boxes)  # Even if each file has one left.
    starts = [glob.escape(os.path.join(each, "")) for each in (folder, Path.cwd())]
    starts += [starts[0] + "*/"] * (not os.path.dirname(given))  # A name at any depth.
    forms = given, given.replace("**/", ""), glob.escape(given)
    patterns = {
        os.path.normpath(os.path.join(start, os.path.expanduser(form), inside))
        for start, form, inside in product(starts, forms, ("", "*"))
    }
    matches = re.compile("|".join(fnmatch.translate(os.path.normcase(p)) for p in patterns)).match
    if not any(mask := [bool(matches(os.path.normcase(hit))) for hit in hits]):
        raise ValueError(f"None of the indexed images in {folder} matches --among {given}.")
    return mask


def _files_of(query: str) -> list[str]:
    if not Path(query).is_dir():
        return [query]
    if not (files := sv.datasets.list_images(Path(query))):
        raise FileNotFoundError(f"There are no images in {query}.")
    return files


def _readable_files_of(query: str, raster: dict[str, Any]) -> list[str]:
    """A folder's unreadable files are skipped. A file that was named itself is not."""
    from sklearn.utils import Bunch

    if not Path(query).is_dir():
        return [query]
    images = sv.images.image_array(sv.images.as_rasters(_files_of(query), **raster))
    return list(map(sv.images.source_image, readable_part(Bunch(images=images)).images))


def _open_options(arguments: argparse.Namespace, settled: dict[str, Any]) -> dict[str, Any]:
    """The raster options for the queries, unless the index has settled them otherwise."""
    raster = raster_options(arguments)
    for name, given in raster.items():
        if (own := settled.get(name)) and list(own) != given:
            option = "--" + name.replace("_", "-")
            raise ValueError(f"The index reads queries with its own {option}, {list(own)}.")
    return raster


def _as_text(entry: dict[str, Any]) -> str:
    rows = [
        (format_distance(found["distance"]), f"{found['image']} {found.get('box', '')}")
        for found in entry["results"]
    ]
    return format_table(("Distance", f"Images like {entry['query']}"), rows)
