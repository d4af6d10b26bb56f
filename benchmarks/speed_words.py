"""Dense visual words, from decoded image to histogram, on one thread.

Both sides describe the same 26 x 26 grid of a 64 px grey image, with cells of 4 px, and assign
each descriptor to the nearest of the words. Ours first reduces descriptors to 23 dimensions.
"""

import cv2
import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import sklearn_semvis as sv
from sklearn_semvis.descriptors._local_features import dense_features
from tests import real_data

from ._timing import race, speed_row

SIZE, CELL = 64, 4


def compare(images, n_words):
    places = dense_features(images[0], SIZE)[1] * SIZE - 0.5
    # OpenCV's cells are 1.5 times a keypoint's size.
    grid = [cv2.KeyPoint(x, y, CELL / 1.5, 0) for x, y in places.tolist()]
    sift = cv2.SIFT_create()
    sample = np.vstack([sift.compute(image, grid)[1] for image in images[:10]])
    peer = KMeans(n_words, init="random", n_init=1, max_iter=2, random_state=0).fit(sample)
    ours = sv.BoVWTransformer(n_words, max_descriptors=len(sample), random_state=0).fit(images)

    def opencv():
        words = (peer.predict(sift.compute(image, grid)[1]) for image in images)
        return [np.bincount(found, minlength=n_words) / len(grid) for found in words]

    times = race(lambda: ours.transform(images), opencv, repeats=3)
    work = f"Dense words ({n_words:,}), per image"
    return speed_row(work, "OpenCV SIFT and `KMeans.predict`", *np.divide(times, len(images)))


def run():
    photos = sorted(real_data.caltech().glob("*/*.jpg"))[::40]
    images = [sv.images.read_image(photo, size=SIZE, grey=True) for photo in photos]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield from (compare(images, n_words) for n_words in (2000, 500))
