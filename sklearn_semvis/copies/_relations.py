"""From pairs that match to groups: of copies, of versions of a picture, and of near duplicates."""

import os
from itertools import chain
from tempfile import TemporaryFile

import numpy as np

from .._utils import map_in_batches
from ..images import image_name
from ._candidates import components, graph_of, nearest_pairs, propose
from ._copies import might_be_copies
from ._keepers import find_keepers, is_link
from ._scenes import Scenes
from ._survey import Survey
from ._templates import MIN_SHARING, closest_pairs, through_template
from ._versions import Match, match

# Compression moves the sketch of a nearly empty picture far, so the nearest one has more room.
_SKETCH_LIMITS = [0.15] + [0.01] * (MIN_SHARING - 1)
_MIN_LOOK_ALIKES = 4  # A set of so many is compared again at a larger size.
_MAX_ERROR = 0.2  # Versions in which more of the detail differs anywhere are no copies.
_N_TRIED = 20  # Random pairs, to see whether a whole group shares one scene.


class Matches:
    """The pairs of images that agree once they are aligned, the likeliest copies first.

    With ``codes``, images that match none of their own class are not compared further.
    """

    def __init__(self, survey: Survey, codes: np.ndarray | None = None) -> None:
        self.survey, (self.candidates, self._regions) = survey, propose(survey)
        sketches = survey.records["sketch"][survey.distinct]
        self.alike = survey.distinct[nearest_pairs(sketches, _SKETCH_LIMITS, survey.n_jobs)]
        asked = np.r_[self.alike, self.candidates]
        within = np.ones(len(asked), bool) if codes is None else np.equal(*codes[asked].T)
        self.pairs = self._matching(np.flatnonzero(within).tolist())
        # Other classes may show that a match within a class is only a template.
        is_involved = np.isin(asked, _ends(self.pairs)).any(axis=1)
        self.pairs += self._matching(np.flatnonzero(is_involved & ~within).tolist())

    def _matching(self, indices: list[int]) -> list[Match]:
        title = "Comparing look-alikes" if self.survey.verbose and indices else None
        found = map_in_batches(self._match, indices, n_jobs=self.survey.image_jobs, progress=title)
        return [pair for pair in found if pair]

    def _match(self, index: int) -> Match | None:
        if (later := index - len(self.alike)) >= 0:
            return match(self.survey, self.candidates[later].tolist(), self._regions[later])
        pair = Match(*self.alike[index].tolist())
        return pair if might_be_copies(self.survey, pair) else None


class Relations:
    """The copies, the edited versions and the near duplicates among the images of a survey.

    ``keepers`` has, for each image, the one to keep in its place. That may be the image itself.
    """

    def __init__(self, matches: Matches) -> None:
        self._survey, self._candidates, pairs = matches.survey, matches.candidates, matches.pairs
        survey, n_images = matches.survey, len(matches.survey.images)
        closest = (closest_pairs(survey, rows.tolist()) for rows in _look_alikes(survey, pairs))
        likely = (pair for pair in pairs if pair.errors is None or pair.errors.max() < _MAX_ERROR)
        asked = [*chain(*closest), *likely]
        parts = members_of(components(_ends(asked), n_images)[_ends(asked)[:, 0]], 1)
        self.kept_for = find_keepers(survey, [[asked[i] for i in each] for each in parts])
        keepers = np.arange(n_images)
        keepers[list(self.kept_for)] = [pair.second for pair in self.kept_for.values()]
        self.keepers = keepers[survey.twins]

        compared = [pair for pair in pairs if pair.errors is not None]
        is_template = through_template(survey, compared, matches.alike, self.keepers)
        self._templates = _ends(compared)[is_template]
        self._links = self.keepers[_ends(compared)[~is_template]]

    def copies(self) -> list[np.ndarray]:
        """Groups that each start with the image to keep. The others are copies of it."""
        images, twins, files = self._survey.images, self._survey.twins, self._survey.files
        found = []
        for rows in members_of(self.keepers, 2):
            best = [row for row in rows if twins[row] == self.keepers[row]]
            # Of identical files, the shortest name is likeliest the original: "a", not "a (1)".
            names = {row: os.path.basename(image_name(images[row], row)) for row in best}
            kept = min(best, key=lambda row: (is_link(images[row]), len(names[row])))
            # No file is a copy of itself.
            if others := [row for row in rows if files[row] != files[kept]]:
                found.append(np.array([kept, *others]))
        return found

    def versions(self) -> np.ndarray:
        """A number for each image, which its copies and its edited or marked versions share.

        A group reaches two matches from its first image, so the frames of a film are not all one.
        """
        graph, numbers = graph_of(self._links, len(self.keepers)), np.arange(len(self.keepers))
        graph, is_free = graph + graph @ graph, np.ones(len(numbers), bool)
        for row in np.unique(self._links):
            if is_free[row]:
                reached = graph.indices[graph.indptr[row] : graph.indptr[row + 1]]
                numbers[reached[is_free[reached]]], is_free[reached] = row, False
        return numbers[self.keepers]

    def near_duplicates(self) -> np.ndarray:
        """A number for each image, which all that must stay in its split share."""
        survey, everything = self._survey, np.arange(len(self.keepers))
        photos = survey.distinct[~survey.records["is_plain"][survey.distinct]]
        with TemporaryFile() as file:
            scenes = Scenes(survey, photos, file)
            pairs = np.unique(np.r_[scenes.candidates, self._candidates], axis=0)
            # A template may be a fixed camera's view, or only one watermark on faint pictures.
            of_fixed_cameras = self._templates[scenes.match(self._templates, in_place=True)]
            shots = np.r_[pairs[scenes.match(pairs)], of_fixed_cameras]
            # A scene that most of the set shares is the set's subject, and no reason for a group.
            numbers = components(shots, len(everything))
            largest = np.flatnonzero(numbers == np.bincount(numbers).argmax())
            if len(largest) >= max(MIN_SHARING, (len(survey.distinct) + 1) / 2):
                tried = np.random.default_rng(0).choice(largest, (_N_TRIED, 2))
                if scenes.match(tried, in_place=True).mean() > 0.5:
                    shots = shots[~np.isin(shots[:, 0], largest)]
        same = [np.c_[everything, others] for others in (self.keepers, survey.files)]
        return components(np.vstack([self._links, shots, *same]), len(everything))


def _look_alikes(survey: Survey, pairs: list[Match]) -> list[np.ndarray]:
    """The sets of several images that look the same at a small size."""
    links, n_images = _ends([pair for pair in pairs if pair.errors is None]), len(survey.images)
    groups = members_of(components(links, n_images), _MIN_LOOK_ALIKES)
    # The images of one size may have only each other as their nearest.
    firsts = np.array([rows[0] for rows in groups], int)
    between = nearest_pairs(survey.records["sketch"][firsts], _SKETCH_LIMITS[1:], survey.n_jobs)
    return members_of(components(np.r_[links, firsts[between]], n_images), _MIN_LOOK_ALIKES)


def _ends(pairs: list[Match]) -> np.ndarray:
    return np.array([pair[:2] for pair in pairs], int).reshape(-1, 2)


def members_of(numbers: np.ndarray, least: int) -> list[np.ndarray]:
    """For each number that occurs at least ``least`` times, the positions where it does."""
    positions = np.flatnonzero(np.bincount(numbers)[numbers] >= least)
    positions = positions[np.argsort(numbers[positions], kind="stable")]
    return np.split(positions, np.flatnonzero(np.diff(numbers[positions], prepend=-1)))[1:]
