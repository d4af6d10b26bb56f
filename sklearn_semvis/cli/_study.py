"""``semvis study``: whether a labelled data set looks the way its labels say."""

import argparse
import json
import math
import textwrap
from pathlib import Path

import sklearn_semvis as sv

from .._utils import printable, write_csv
from ._console import format_table
from ._images import Data, load_labelled, skipping_unreadable
from ._options import Parser, read_mapping, running_options

_WIDTH = 100
_LEGEND = (
    'ρ is Spearman\'s, between different classes. "With diagonal" also counts each class with '
    "itself, as Brust and Denzler do, which inflates it. For H1 and H3 that figure must beat the "
    "baseline, which knows only whether two classes are the same. p is from a Mantel test."
)
_HYPOTHESIS_NAMES = {
    "h1": "H1 looks, meaning",
    "h2": "H2 looks, confusion",
    "h3": "H3 meaning, confusion",
}
_HOLDS = {True: "holds", False: "not shown", None: "cannot tell"}


def add_parser(semvis: Parser) -> None:
    about = "test whether classes that are close in meaning look alike"
    parser = semvis.add_command("study", run, about)
    parser.add_labelled_images()
    add = parser.add_argument
    add("--synsets", type=Path, metavar="CSV", help="each class's concept, as label,synset")
    add("--taxonomy", type=Path, metavar="CSV", help="your own child,parent (default: WordNet)")
    add(
        "--suggest",
        type=Path,
        metavar="CSV",
        help="only write a new --synsets file for you to check, with each sense's definition",
    )
    add(
        "--descriptor",
        choices=("auto", "deep", "gist", "color", "bovw"),
        default="auto",
        help="what the findings rest on. deep is DINOv2, an 88 MB download (default: auto, which "
        "is deep if it has been downloaded, and otherwise gist). With auto, senses are "
        "guessed by the ImageNet classifier, if that has been downloaded",
    )
    add("--seed", type=int, default=0, metavar="N", help="seeds samples and shuffles (default: 0)")
    add("--json", action="store_true", help="print JSON, with the curves, in place of the summary")
    add("--report", type=Path, metavar="FILE", help="also write an HTML page (extra: plot)")
    parser.add_image_options()


def run(arguments: argparse.Namespace) -> None:
    """Brust and Denzler's three hypotheses, and Deselaers and Ferrari's analyses of the hierarchy,
    on a labelled data set.
    """
    if arguments.report:
        sv.report.check_report_path(arguments.report)
    if arguments.suggest and arguments.suggest.expanduser().exists():
        raise FileExistsError(f"{arguments.suggest} may hold your edits. Name a new file.")
    own = arguments.taxonomy
    taxonomy = sv.Taxonomy.from_csv(own) if own else sv.Taxonomy.wordnet()
    mapping = read_mapping(arguments) or {}
    data = load_labelled(arguments, boxes=True)
    # A data set's own concepts serve for the other classes, if the taxonomy has them.
    mapped = set(map(sv.taxonomy.normalize, mapping))
    for label, concept in (data.synsets or {}).items():
        if sv.taxonomy.normalize(label) not in mapped and concept in taxonomy:
            mapping[label] = concept

    options = running_options(arguments, descriptor=arguments.descriptor, verbose=True)
    options |= {"taxonomy": taxonomy, "mapping": mapping}

    def suggestions(data: Data) -> tuple[str, str]:
        return sv.experiments.suggest_synsets(data.images, data.target, **options)

    def study(data: Data) -> "sv.experiments.StudyResult":
        return sv.experiments.study(
            data.images, data.target, boxes=data.boxes, random_state=arguments.seed, **options
        )

    if arguments.suggest:
        (text, used), _ = skipping_unreadable(suggestions, data)
        write_csv(arguments.suggest, text)
        print(printable(f"Check the senses in {arguments.suggest}, then pass it as --synsets."))
        print(used)
        return
    result, data = skipping_unreadable(study, data)
    result.notes.extend(data.get("notes", []))
    if arguments.images is None:
        result.notes.append(
            "This is the embedded Fashion-MNIST sample. Name a folder to study yours."
        )
    print(json.dumps(result.to_dict()) if arguments.json else _as_text(result))
    if arguments.report:
        sv.report.write_study_report(result, arguments.report)


def _as_text(result: "sv.experiments.StudyResult") -> str:
    descriptor = sv.experiments.DESCRIPTOR_WORDS[result.summary.descriptor]
    size = f"{result.n_images:,} images in {len(result.classes):,} classes"
    papers = (
        "The papers' own figures follow. They judge looks by pixels and GIST, on which the "
        f"classifier is {result.accuracy:.1%} accurate."
    )
    parts = [
        *map(_wrap, result.conclusion),
        "\n".join(_wrap(line, "- ") for line in result.findings),
        "\n".join(map(_wrap, [f"{size}, judged by {descriptor}.", *result.notes])),
        _wrap(papers),
        _correlation_table(result),
        _wrap(_LEGEND),
        _hierarchy_table(result),
    ]
    return "\n\n".join(parts)


def _correlation_table(result: "sv.experiments.StudyResult") -> str:
    keys = ("rho_off_diagonal", "rho", "baseline")
    rows = [
        [
            _HYPOTHESIS_NAMES[h["name"]],
            *(_number(h[key]) for key in keys),
            _number(h["p_value"], 3),
            h["verdict"],
        ]
        for h in result.hypotheses
    ]
    for name, among in [
        ("Semantic", result.semantic_agreement),
        ("Visual", result.visual_agreement),
    ]:
        numbers = _number(among.rho_off_diagonal), _number(among.rho)
        rows.append([f"{name} measures' agreement", *numbers, "", "", ""])
    return format_table(("Link", "ρ", "With diagonal", "Baseline", "p-value", "Verdict"), rows)


def _hierarchy_table(result: "sv.experiments.StudyResult") -> str:
    header = ("Descriptor", "Deeper is tighter", "Distance follows meaning", "Groups separate")
    rows = [
        [
            name + (", box crops" if view == "box" else ""),
            *(_HOLDS[c["holds"]] for c in a.conclusions),
        ]
        for (name, view), a in result.hierarchy.items()
    ]
    return format_table(header, rows)


def _number(value: float, decimals: int = 2) -> str:
    return "-" if math.isnan(value) else f"{value:z.{decimals}f}"


def _wrap(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(printable(text), _WIDTH, initial_indent=bullet, subsequent_indent=indent)
