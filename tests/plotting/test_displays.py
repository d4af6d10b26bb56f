import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis import plotting
from tests.small_results import ODD_NAMES, clothes, evaluation, pool, study

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


def texts(display):
    """All text in the figure. Drawing it fails if a name is taken for a formula."""
    from matplotlib.text import Text

    display.figure_.draw_without_rendering()
    return [text.get_text() for text in display.figure_.findobj(Text)]


@pytest.mark.parametrize("angle", [0, 45, 90, 135])
def test_gist_shows_the_direction_and_place_of_edges(angle):
    rows, columns = np.mgrid[:32, :32]
    across = np.sin(np.radians(angle)) * columns + np.cos(np.radians(angle)) * rows
    in_top_right = (rows < 8) & (columns >= 24)
    image = 0.5 + 0.4 * np.cos(2 * np.pi * 0.3 * across) * in_top_right
    display = plotting.GISTDisplay.from_image(image)
    index, row, column = np.unravel_index(display.responses.argmax(), display.responses.shape)
    assert (display.edge_angles[index], row, column) == (angle, 0, 3)
    assert len(display.ax_.images) == 1 + 20


def test_scale_by_depth_and_its_histogram():
    analysis = study().hierarchy["gist", "box"]
    _, box = plotting.VisualScaleDisplay.from_result(study()).lines_
    assert_array_equal(box.get_ydata(), analysis.scale_by_depth["scale"])
    depth, count = (analysis.scale_by_depth[key][-2] for key in ("depth", "n_categories"))
    (bars,) = plotting.VisualScaleDisplay.from_result(study(), view="box", depths=[depth]).lines_
    assert bars.get_data().values.sum() == count


def test_distance_curves_share_a_unit_only_when_there_are_several():
    curve = study().hierarchy["color", "full"].distance_curve
    alone = plotting.DistanceCurveDisplay.from_result(study(), descriptor="color")
    assert_allclose(alone.ax_.collections[0].get_offsets()[:, 1], curve["visual_distance"])
    both = plotting.DistanceCurveDisplay.from_result(study())
    relative = both.ax_.collections[1].get_offsets()[:, 1]
    assert np.average(relative, weights=curve["n_pairs"]) == pytest.approx(1)


def test_span_lines_carry_the_right_names():
    lines = plotting.SemanticSpanDisplay.from_result(study()).lines_
    drawn = {line.get_label(): line.get_ydata() for line in lines}
    assert_array_equal(
        drawn["Within a class"], study().hierarchy["gist", "full"].span_curve["within"]
    )
    assert_allclose(drawn["Between classes"] - drawn["Within a class"], drawn["Their difference"])


def test_prototypes_from_a_study_and_from_an_analysis_agree():
    first = plotting.PrototypeDisplay.from_result(study())
    second = plotting.PrototypeDisplay.from_analysis(
        study().hierarchy["gist", "full"], clothes()[0]
    )
    assert texts(first) == texts(second)
    assert_array_equal(first.ax_.images[-1].get_array(), second.ax_.images[-1].get_array())


@pytest.mark.parametrize("diagonal", [False, True])
def test_agreement_shows_spearmans_rho(diagonal):
    display = plotting.AgreementDisplay.from_result(study(), "visual", diagonal=diagonal)
    cells = diagonal | ~np.eye(10, dtype=bool)
    rho = spearmanr(*(study().visual[name][cells] for name in ("mse", "gist"))).statistic
    assert display.im_.get_array()[0, 1] == pytest.approx(rho, abs=1e-3)
    assert f"{display.im_.get_array()[0, 1]:.2f}" in texts(display)


def test_class_matrix_keeps_names_with_their_rows():
    display = plotting.ClassSimilarityDisplay.from_result(study(), "gist")
    rows = [study().classes.tolist().index(name) for name in display.names]
    assert_array_equal(display.similarity, study().visual["gist"][np.ix_(rows, rows)])
    assert ODD_NAMES["coat"] in texts(display)


def test_class_pairs_show_each_class_with_its_images():
    display = plotting.ClassPairsDisplay.from_result(study(), "agreeing", n=45)
    second = display.pairs[0]["second"]
    assert_array_equal(display.ax_.images[3].get_array(), study().examples[second][0])
    assert ODD_NAMES["coat"] in texts(display)


def test_roc_curves_enclose_their_auc():
    display = plotting.PairRocDisplay.from_result(evaluation())
    aucs = sorted((method.auc for method in evaluation().methods.values()), reverse=True)
    assert_allclose([line.get_ydata().mean() for line in display.lines_], aucs, atol=0.01)
    assert sum(text.startswith("_<b>$\\nope{$ (") for text in texts(display)) == 1


def test_auc_against_k_on_given_axes():
    from matplotlib.figure import Figure

    ax = Figure().subplots()
    display = plotting.NeighborsCurveDisplay.from_result(evaluation(), ax=ax)
    curve, direct = display.lines_
    assert display.ax_ is ax
    assert_allclose(
        curve.get_xydata() / [1, 100], list(evaluation().auc_by_k["imagenet-ch"].items())
    )
    assert direct.get_ydata()[0] == pytest.approx(100 * evaluation().methods["gist"].auc)


@pytest.mark.parametrize("route", ["images", "pipeline", "features"])
def test_shared_neighbors(route):
    images, labels, _ = clothes()
    model = sv.ImageNetDistance(pool(), n_neighbors=30)
    shared = model.fit(images[:40], labels[:40]).explain(images[4], images[6]).shared
    X = pool().extractor.transform(images) if route == "features" else images
    model = make_pipeline(pool().extractor, model) if route == "pipeline" else model
    model.fit(X[:40], labels[:40])
    display = plotting.SharedNeighborsDisplay.from_estimator(model, X[4], X[6], n_images=2)
    assert f"Neighbours of both: {len(shared)}" in texts(display)
    nearest = display.ax_.images[2].get_array()
    assert_array_equal(nearest[..., 0], images[40 + shared[0].row])


@pytest.mark.parametrize(
    "call",
    [
        lambda: plotting.AgreementDisplay.from_result(study(), "nope"),
        lambda: plotting.ClassSimilarityDisplay.from_result(study(), "nope"),
        lambda: plotting.SemanticSpanDisplay.from_result(study(), descriptor="nope"),
        lambda: plotting.PairRocDisplay.from_result(evaluation(), methods=["nope"]),
    ],
)
def test_unknown_choices_are_named(call):
    with pytest.raises(ValueError, match="nope"):
        call()
