"""``semvis pool build`` and ``semvis pool info``."""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import sklearn_semvis as sv

from .._utils import printable, with_options
from ._console import format_skipped
from ._options import LABELLED_HELP, Parser, raster_options

DESCRIPTORS: dict[str, tuple[str, dict[str, Any]]] = {
    "gist": ("GISTTransformer", {}),
    "color": ("ColorHistTransformer", {}),
    "bovw": ("BoVWTransformer", {"random_state": 0}),
    "deep": ("EmbeddingTransformer", {}),
}


def add_parser(semvis: Parser) -> None:
    actions = semvis.add_command("pool", None, "make and inspect a background pool")
    build = actions.add_command("build", _build, "describe labelled images")
    add = build.add_argument
    add(
        "images",
        metavar="IMAGES",
        help=f"{LABELLED_HELP}; or a tar archive, or a folder of them",
    )
    add("path", metavar="PATH", help="a new or empty folder for the pool")
    add("--descriptor", choices=DESCRIPTORS, default="gist", help="default: gist")
    about = "default: chi2 for non-negative features, else cosine"
    add("--metric", choices=["auto", "chi2", "l1", "l2", "cosine"], default="auto", help=about)
    build.add_label_option()
    build.add_image_options()

    info = actions.add_command("info", _info, "check and summarise a pool")
    info.add_argument("path", metavar="PATH", help="the pool's folder")
    info.add_argument("--json", action="store_true", help="print JSON, with every skipped image")


def _build(arguments: argparse.Namespace) -> None:
    """Describe labelled images. Run it again to resume an interrupted build."""
    sv.pool.check_free(Path(arguments.path).expanduser())  # Before listing millions of files.
    name, parameters = DESCRIPTORS[arguments.descriptor]
    extractor = getattr(sv.descriptors, name)(**parameters)
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sv.pool.SkippedImagesWarning)  # The summary lists them.
        data = sv.recipes.list_background(
            arguments.images,
            label_column=arguments.label_column,
            verbose=True,
            **raster_options(arguments),
        )
        pool = sv.BackgroundPool.build(
            data.images,
            data.target,
            extractor=with_options(extractor, device=arguments.device),
            path=arguments.path,
            metric=arguments.metric,
            n_jobs=arguments.jobs,
            verbose=True,
        )
    print(f"Built the pool in {time.perf_counter() - start:,.1f} s.", file=sys.stderr)
    print(_format(_summary(pool)))


def _info(arguments: argparse.Namespace) -> None:
    summary = _summary(sv.BackgroundPool.open(arguments.path))
    print(json.dumps(summary, indent=2) if arguments.json else _format(summary))


def _summary(pool: "sv.BackgroundPool") -> dict[str, Any]:
    assert pool.path is not None
    manifest = sv.pool.POOL_FORMAT.read(pool.path)
    files = [shard[part] for shard in manifest["shards"] for part in ("features", "records")]
    files.append((manifest["extractor"] or {}).get("state", {"size": 0}))
    own = (manifest["extractor"] or {}).get("custom")
    extractor = own and f"{own} (not built in: pass it to BackgroundPool.open)"
    if pool.extractor is not None:
        extractor = " ".join(repr(pool.extractor.estimator).split())
    return {
        "path": str(pool.path),
        "n_images": len(pool),
        "n_classes": len(pool.classes),
        "smallest_class": int(pool.class_counts.min()),
        "largest_class": int(pool.class_counts.max()),
        "extractor": extractor,
        "n_features": pool.n_features,
        "metric": pool.metric,
        "n_shards": len(pool.shards),
        "n_bytes": sum(file["size"] for file in files),
        "format_version": manifest["format_version"],
        "fingerprint": pool.fingerprint,
        "skipped": [image._asdict() for image in pool.skipped],
    }


def _format(summary: dict[str, Any]) -> str:
    skipped = summary["skipped"]
    facts = {
        "Pool": "{path}",
        "Images": "{n_images:,}",
        "Categories": "{n_classes:,}, of {smallest_class:,} to {largest_class:,} images",
        "Extractor": "{extractor}" if summary["extractor"] else "none (made from features)",
        "Features": "{n_features}, compared by {metric}",
        "Shards": f"{{n_shards:,}}, {summary['n_bytes'] / 1e6:,.1f} MB in all",
        "Format": "version {format_version}",
        "Fingerprint": "{fingerprint}",
        "Skipped": f"{len(skipped):,} unreadable",
    }
    lines = [f"{name:<12} {text.format(**summary)}" for name, text in facts.items()]
    lines += format_skipped([image["reason"] for image in skipped], "`semvis pool info --json`")
    return "\n".join(map(printable, lines))
