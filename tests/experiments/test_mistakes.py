import numpy as np

from sklearn_semvis.experiments._pairs_result import worst_mistakes


def test_nearest_strangers_then_farthest_relatives():
    places = np.array([0, 10, 11, 14, 30, 32, 39, 40], dtype=np.uint8)
    images = np.broadcast_to(places[:, None, None], (8, 4, 4))
    gaps = abs(places[:, None].astype(float) - places)
    found = worst_mistakes(gaps, images, np.array(list("aabbccdd")))
    assert ["".join(mistake.labels) for mistake in found] == ["ab", "cd", "aa", "bb", "cc", "dd"]
    assert [mistake.distance for mistake in found] == [1, 7, 10, 3, 2, 1]
    assert [image[0, 0, 0] for image in found[0].images] == [10, 11]
