"""Both papers' analyses of one labelled data set."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ..._utils import Seed, check_number
from ...descriptors import GISTTransformer
from ...images import UnreadableImageError
from ...taxonomy import Taxonomy, UnresolvedConceptsError, check_taxonomy
from .. import _sample
from .._correlation import agreement
from .._hierarchy import analyze_hierarchy
from .._sample import Data, Sample
from .._ssim import WINDOW
from . import _confusion, _descriptors, _visual
from ._confusion import Confusions, Folds, default_classifier
from ._descriptors import suggest_synsets
from ._result import StudyResult
from ._summary import SEMANTIC_MEASURES, aggregates, judge_hypotheses, summarize

VISUAL_MEASURES = (*_visual.PIXEL_MEASURES, "gist")
_GIST_NOTE = (
    "The findings rest on GIST, which sees a picture's layout and little of what it shows. "
    'For better ones, pass --descriptor deep (descriptor="deep"), an 88 MB download.'
)


def study(
    X: Data,
    y: ArrayLike | None = None,
    *,
    taxonomy: Taxonomy | None = None,
    mapping: Mapping[Any, Any] | None = None,
    boxes: ArrayLike | None = None,
    descriptor: str | BaseEstimator = "auto",
    classifier: BaseEstimator | None = None,
    cv: Folds = 5,
    confusions: ArrayLike | None = None,
    measures: Sequence[str] = VISUAL_MEASURES,
    descriptors: Sequence[str] | Mapping[str, BaseEstimator] = ("gist", "color", "bovw"),
    image_size: int = 32,
    max_classes: int = 2000,
    max_images: int = 50_000,
    max_pairs: int = 50_000_000,
    n_permutations: int = 999,
    random_state: Seed = 0,
    device: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> StudyResult:
    """Find out whether classes that are close in meaning look alike, and where they do not.

    This runs Brust and Denzler's three hypotheses, and Deselaers and Ferrari's analyses of visual
    scale, prototypes and distance along the hierarchy.

    Parameters
    ----------
    X : sequence of images, array-like of shape (n_images, n_features), or BackgroundPool
        Images of any sizes, or any features of them. Features take the place of ``measures`` and
        ``descriptors``, and their unit does not matter. A pool counts as its features.
    y : array-like of shape (n_images,)
        Each image's class, of at least three. A pool has its own.
    taxonomy : Taxonomy, default=None
        The hierarchy that the classes are concepts of. By default, WordNet.
    mapping : dict, default=None
        The concept of each class whose name does not pick one out, such as a data set's
        ``synsets``.
    boxes : array-like of shape (n_images, 4), default=None
        (left, top, right, bottom) in pixels, or NaN where an image has no box. Deselaers and
        Ferrari's analyses then also run on the crops.
    descriptor : {"auto", "deep", "gist", "color", "bovw"} or transformer, default="auto"
        What the findings rest on. "deep" is :class:`EmbeddingTransformer`'s DINOv2, which is
        downloaded at first use. "auto" is that if it has been downloaded, and otherwise GIST. The
        papers' own figures do not depend on it.
    classifier : scikit-learn classifier, default=None
        Its held-out predictions give the confusions. It gets the images if it takes images, as
        :class:`ResNet32Classifier` and a pipeline that starts with a descriptor do, and otherwise
        their GIST or the given features. By default, shrunk linear discriminant analysis.
        It is cross-validated twice: on all the images, and on two thirds of them for H2's test.
    cv : int or cross-validation splitter, default=5
        The folds for ``classifier``. A number means shuffled, stratified folds.
    confusions : array-like of shape (n_classes, n_classes), or several, default=None
        Your own confusion matrices, in place of ``classifier``'s. True classes are in the rows, in
        sorted order. A data frame is read by its labels.
    measures : sequence of str, default=("mse", "mad", "ssim", "gist")
        Which of V1 to V4 to compute.
    descriptors : sequence of str, or dict of transformers, default=("gist", "color", "bovw")
        The descriptors for Deselaers and Ferrari's analyses. An empty list skips those.
    image_size : int, default=32
        The side of the square that images are resized to for MSE, MAD and SSIM.
    max_classes : int, default=2000
        Beyond this many classes, a random choice of them is studied.
    max_images : int, default=50_000
        Beyond this many images, the largest classes are sampled. Deselaers and Ferrari's analyses
        of a pool stream over all of it regardless.
    max_pairs : int, default=50_000_000
        Beyond this many pairs of images, V1 to V4 use a sample of about that size. The default
        allows all pairs of 10,000 images.
    n_permutations : int, default=999
        The shuffles of each Mantel test.
    random_state : int, RandomState or None, default=0
        Seeds the samples, folds, shuffles and visual words.
    device : str, default=None
        Where DINOv2 runs, as in :class:`EmbeddingTransformer`.
    n_jobs : int, default=None
        The number of threads.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Returns
    -------
    StudyResult
        Its ``conclusion`` and ``findings`` are in plain words. Its ``notes`` say what was sampled.

    Notes
    -----
    For the findings, two classes look alike by the cosine between their centred mean rows, and the
    default classifier is trained on those rows. The interval of ρ comes from a jackknife over the
    classes. DINOv2 describes a sample of 1,200 images, or of six a class if that is more.

    The papers' measures are these. S and V are the means of their measures, each scaled to [0, 1].

    - S1 to S5 are measured on the graph of the classes and their ancestors.
    - V1 and V2 are ``1 / (1 + d)`` of the mean squared and the mean absolute difference, with
      pixels in [0, 1]. V3 is scikit-image's default SSIM, in colour. V4 is ``1 / (1 + d)`` of the
      Euclidean distance between GIST rows, or between given features in units of their root mean
      square distance. Each is a mean over all pairs of the two classes' images.
    - V5 is ``(M + Mᵀ) / 2``, where each row of the confusion matrix ``M`` sums to 1.

    Two classes whose images are alike by chance are also confused on those images. So the p-value
    of H2 takes V1 to V4 from a third of each class, and the confusions from a second
    cross-validation on the rest. Classes with under three images stay out of it. Given
    ``confusions`` are tested as they are.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_semvis.experiments import study
    >>> names = ["lion.n.01", "tiger.n.02", "wolf.n.01", "fox.n.01", "oak.n.02", "elm.n.01"]
    >>> centres = np.array([[0, 0], [0, 1], [2, 0], [2, 1], [9, 0], [9, 1]])
    >>> features = centres.repeat(20, axis=0) + np.random.default_rng(0).normal(size=(120, 2))
    >>> result = study(features, np.repeat(names, 20))
    >>> result.hypotheses[0]["verdict"]
    'supported'
    """
    data = _sample.data_to_study(X, y)
    options: dict[str, Any] = {"n_jobs": n_jobs, "verbose": verbose}
    whole = check_taxonomy(taxonomy)
    try:
        taxonomy = whole.subgraph(data.classes, mapping)  # The paper measures on this graph.
    except UnresolvedConceptsError as error:
        if whole is Taxonomy.wordnet():
            options |= {"descriptor": descriptor, "device": device}
            with suppress(UnreadableImageError):  # The guesses from the names alone then stand.
                error.synsets_csv, used = suggest_synsets(X, y, whole, mapping, **options)
                error.args = (f"{error.args[0].removesuffix(':')}.\n{used}",)
        raise
    boxes = _sample.check_boxes(boxes, data)
    measures = _check_measures(measures)
    if confusions is not None:
        if classifier is not None:
            raise ValueError("Give either confusions or a classifier to make them, not both.")
        confusions = _confusion.check_confusions(confusions, data.classes)
    elif classifier is not None:
        _confusion.check_classifier(classifier)
    if np.isscalar(cv):
        check_number(cv, "cv", 2)
    check_number(image_size, "image_size", WINDOW, 256)
    check_number(max_classes, "max_classes", _sample.MIN_CLASSES)
    n_classes = min(len(data.classes), max_classes)
    check_number(max_images, "max_images", 2 * n_classes)
    check_number(max_pairs, "max_pairs", 1)
    check_number(n_permutations, "n_permutations", 1)
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    own_descriptors = isinstance(descriptors, Mapping)
    descriptors = _descriptors.make_descriptors(descriptors, len(data), seed, **options)
    best, transformer = _descriptors.choose_descriptor(
        descriptor, len(data), seed, device, **options
    )

    rng = np.random.default_rng(seed)
    sample = data[rng.permutation(len(data.classes))[data.codes] < max_classes]
    sample = sample[_sample.sample_evenly(sample.codes, max_images, rng)]
    classes, kept = sample.classes, np.searchsorted(data.classes, sample.classes)
    pairs = _visual.Pairs.choose(sample.codes, max_pairs, rng)

    # The findings' rows come first, so that a model that cannot be had fails before the long part.
    best = best if data.has_images else "features"
    seen = _descriptors.sample_for_network(sample, seed) if best == "deep" else sample
    described = None if best in ("features", "gist") else _descriptors.describe(transformer, seen)
    notes = list(_sampling_notes(data, sample, len(pairs), len(seen)))
    if best == "gist" and descriptor == "auto":
        notes.append(_GIST_NOTE)

    given = sample  # A user's own estimator may need the files.
    if not own_descriptors:
        sample = _sample.preload_small_images(sample, n_jobs)
    features = sample.items()
    if data.has_images:
        features = GISTTransformer(**options).transform(features)
        if set(measures) & set(_visual.PIXEL_MEASURES):
            notes.append(f"The paper's pixel measures see images at {image_size} x {image_size}.")
    compared = _visual.visual_measures(sample, features, measures, image_size, n_jobs)
    if confusions is None:
        notes += _small_class_notes(sample)
        inputs = given.items() if _confusion.reads_images(classifier) else features
        model = default_classifier(features) if classifier is None else classifier
        mistakes = Confusions.of(model, inputs, sample, cv, seed)
    else:
        mistakes = Confusions(confusions[np.ix_(kept, kept)])
    separate_looks = mistakes.looks_by_measures(sample, compared, seed)

    visual = {measure.name: pairs.class_means(measure, verbose) for measure in compared}
    visual["confusion"] = mistakes.symmetric
    semantic = {
        m: taxonomy.similarity(classes, measure=m, mapping=mapping) for m in SEMANTIC_MEASURES
    }
    means = aggregates(visual, semantic, seed)
    hypotheses = judge_hypotheses(means, mistakes, separate_looks, n_permutations, seed)
    accuracy = float(mistakes.rates.diagonal().mean())

    analyze = partial(
        analyze_hierarchy,
        taxonomy=taxonomy,
        mapping=mapping,
        n_permutations=n_permutations,
        random_state=seed,
        n_jobs=n_jobs,
    )
    crops = None
    if boxes is not None and descriptors:
        crops, note = _sample.crop_to_boxes(sample, boxes, n_jobs)
        notes.append(note)
    hierarchy = _descriptors.analyze_all(analyze, descriptors, sample, features, crops)

    # The findings: the same questions, asked of the best descriptor.
    is_default_classifier = classifier is None and confusions is None
    rows, matrices = features, means
    analysis = None if data.has_images and own_descriptors else hierarchy.get((best, "full"))
    if data.has_images:
        if described is not None and is_default_classifier:
            folds = cv if len(seen) == len(sample) or np.isscalar(cv) else 5
            mistakes = Confusions.of(default_classifier(described), described, seen, folds, seed)
        rows = _descriptors.comparable(features if described is None else described)
        looks = _descriptors.mean_similarity(rows, seen.codes)
        matrices = {"V": looks, "V-": looks, "S": means["S"]}
        separate_looks = mistakes.looks_by_rows(seen, rows)
        if descriptors and analysis is None:
            analysis = _descriptors.analyze_rows(analyze, rows, seen)
    summary = summarize(
        seen,
        rows,
        matrices,
        mistakes,
        separate_looks,
        n_permutations,
        seed,
        descriptor=best,
        is_default_classifier=is_default_classifier,
        hierarchy=analysis,
        prototypes=_descriptors.prototypes(analysis, sample, classes_only=True),
    )
    typical = _descriptors.typical_rows(rows, seen)
    return StudyResult(
        summary=summary,
        classes=classes,
        senses=[_sense(taxonomy, label, mapping) for label in classes.tolist()],
        concepts=[taxonomy.name(label, mapping) for label in classes.tolist()],
        class_counts=np.bincount(data.codes)[kept],
        n_images=len(data),
        n_compared=len(np.unique(pairs.batches)),
        n_pairs=len(pairs),
        accuracy=accuracy,
        semantic=semantic,
        visual=visual,
        aggregates=means,
        semantic_agreement=agreement(semantic),
        visual_agreement=agreement(visual),
        overview=agreement({name: means[name] for name in ("V", "S", "SN", "SB")}),
        hypotheses=hypotheses,
        hierarchy=hierarchy,
        prototypes=_descriptors.prototypes(next(iter(hierarchy.values()), None), sample),
        examples={label: list(map(sample.thumbnail_at, own)) for label, own in typical.items()},
        example_files={label: list(map(data.file_at, own)) for label, own in typical.items()},
        notes=notes,
    )


def _check_measures(measures: Sequence[str]) -> list[str]:
    names = [measures] if isinstance(measures, str) else list(measures)
    if not names or not set(names) <= set(VISUAL_MEASURES):
        raise ValueError(f"measures must be one or more of {VISUAL_MEASURES}, not {measures!r}.")
    return [name for name in VISUAL_MEASURES if name in names]


def _sense(
    taxonomy: Taxonomy, label: Hashable, mapping: Mapping[Any, Any] | None
) -> dict[str, Any]:
    return {
        "label": label,
        "synset": taxonomy.unique_name(label, mapping),
        "parent": ", ".join(map(taxonomy.name, taxonomy.parents(label, mapping))),
        "definition": taxonomy.definition(label, mapping),
    }


def _sampling_notes(data: Sample, sample: Sample, n_pairs: int, n_seen: int) -> Iterator[str]:
    n_images, n_rows, n_classes = len(data), len(sample), len(sample.classes)
    if n_classes < len(data.classes):
        yield f"Sampled: {n_classes:,} random classes of {len(data.classes):,} (max_classes)."
    if n_rows < n_images:
        use = "Brust and Denzler's half of the study" if data.is_pool else "The study"
        yield f"Sampled: {n_rows:,} of {n_images:,} images (max_images). {use} saw no others."
    if n_pairs < comb(n_rows, 2):
        yield (
            f"Sampled: the visual similarities are means over {n_pairs:,} of the "
            f"{comb(n_images, 2):,} pairs of images (max_pairs)."
        )
    if n_seen < n_rows:
        yield f"Sampled: the findings rest on {n_seen:,} of {n_rows:,} images."


def _small_class_notes(sample: Sample) -> Iterator[str]:
    single = sample.classes[np.bincount(sample.codes) == 1].tolist()
    if len(single) == len(sample.classes):
        raise ValueError(
            "Every class has a single image, so no classifier can be tested. Add images, check "
            "that y holds classes, or pass confusions."
        )
    if single:
        kind = "Classes with a single image, which a classifier never gets right"
        yield f"{kind}: {len(single)}, such as {single[0]}."
