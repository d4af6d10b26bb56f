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
from ._images import LABELLED_HELP, add_label_option, add_raster_options, raster_options
from ._options import Commands, add_running_options

DESCRIPTORS: dict[str, tuple[str, dict[str, Any]]] = {
    "gist": ("GISTTransformer", {}),
    "color": ("ColorHistTransformer", {}),
    "bovw": ("BoVWTransformer", {"random_state": 0}),
    "deep": ("EmbeddingTransformer", {}),
}
SKIPPED_SHOWN = 10


def add_parser(commands: Commands) -> None:
    about = "make and inspect a background pool"
    pool = commands.add_parser("pool", help=about, description=about.capitalize() + ".")
    actions = pool.add_subparsers(title="commands", metavar="COMMAND", required=True)

    build = actions.add_parser(
        "build",
        help="describe labelled images",
        description="Describe labelled images. Run it again to resume an interrupted build.",
    )
    build.add_argument(
        "images",
        metavar="IMAGES",
        help=f"{LABELLED_HELP}; or a tar archive, or a folder of them",
    )
    build.add_argument("path", metavar="PATH", help="a new or empty folder for the pool")
    build.add_argument("--descriptor", choices=DESCRIPTORS, default="gist", help="default: gist")
    build.add_argument(
        "--metric",
        choices=["auto", "chi2", "l1", "l2", "cosine"],
        default="auto",
        help="default: chi2 for non-negative features, else cosine",
    )
    add_label_option(build)
    add_raster_options(build)
    add_running_options(build)
    build.set_defaults(run=_build)

    info = actions.add_parser(
        "info", help="check and summarise a pool", description="Check a pool and summarise it."
    )
    info.add_argument("path", metavar="PATH", help="the pool's folder")
    info.add_argument("--json", action="store_true", help="print JSON, with every skipped image")
    info.set_defaults(run=_info)


def _build(arguments: argparse.Namespace) -> None:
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
    lines += [f"  {image['reason']}" for image in skipped[:SKIPPED_SHOWN]]
    if len(skipped) > SKIPPED_SHOWN:
        lines.append("  `semvis pool info --json` lists them all.")
    return "\n".join(map(printable, lines))
