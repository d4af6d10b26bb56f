"""The handle through which an index is made, opened, updated and searched."""

import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._utils import check_number
from ...images import Raster, check_images
from ...pool import SkippedImage, SkippedImagesWarning, check_unused
from ._catalogue import NO_FILE
from ._model import Model, recognise
from ._search import nearest_images
from ._sources import Held, Source, path_of, with_raster
from ._state import JOURNAL, MANIFEST, State
from ._update import Changes, Request, check_same_collection, is_up_to_date, survey, update

PathLike = str | os.PathLike[str]


class OutgrownModelWarning(UserWarning):
    """Half or more of an index's images have come since its model was fitted."""


class ImageIndex:
    """A stored collection of images that finds those most like a query. It needs no labels.

    Make one with :meth:`build` or :meth:`open`. A search sees the latest finished update, from
    whichever process, and goes on working while another runs.

    Attributes
    ----------
    changes : Changes
        ``n_described`` and ``n_removed`` of this handle's last build or update.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> import sklearn_semvis as sv
    >>> images = sv.datasets.load_fashion_sample().images
    >>> model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance())
    >>> index = sv.ImageIndex.build(images[:50], getfixture("tmp_path"), model=model)
    >>> distances, paths = index.search(images[7:8], 3)
    >>> paths[0, 0], float(distances[0, 0])
    ('image 7', 0.0)
    """

    def __init__(self, root: Path, model: Any, n_jobs: int | None, verbose: bool) -> None:
        if not isinstance(root, Path):
            raise TypeError("Make an index with ImageIndex.build or ImageIndex.open.")
        self._root, self._given, self.n_jobs, self.verbose = root, model, n_jobs, verbose
        self._opened: State | None = None
        self._model: Model | None = None
        self.changes = Changes()

    @classmethod
    def build(
        cls,
        images: Any,
        path: PathLike,
        *,
        model: Any = None,
        n_jobs: int | None = None,
        refit: bool = False,
        value_range: tuple[float, float] | None = None,
        bands: Any = None,
        verbose: bool = False,
    ) -> Self:
        """Index images, or bring the index at ``path`` up to date with them.

        Unreadable images are left out, and listed in ``skipped``. An interrupted build resumes.

        Parameters
        ----------
        images : path or sequence of images
            A folder, with images at any depth, or a list.
        path : path
            The index's folder: a new or empty one, or that of an earlier build.
        model : distance or pipeline, default=None
            By default a :class:`DeepDistance`, or the model that the index has already. An
            unfitted one is fitted on up to 1,500 of the images.
        n_jobs : int, default=None
            Threads, or workers of the active joblib backend.
        refit : bool, default=False
            Whether to replace the model of an existing index, and describe every image again.
        value_range, bands
            For images from instruments, and their queries: see :class:`images.Raster`.
        verbose : bool, default=False
            Whether to show progress.

        Returns
        -------
        ImageIndex
            The index.
        """
        index = cls(_resolve(path), model, n_jobs, verbose)
        if not (index._root / MANIFEST).exists():
            check_unused(index._root, JOURNAL)
        checked = Raster("", value_range, bands)
        raster = {"value_range": checked.value_range, "bands": checked.bands}
        raster = json.loads(json.dumps({name: value for name, value in raster.items() if value}))
        return index._update(images, refit, raster, is_surely_meant=refit)

    @classmethod
    def open(
        cls, path: PathLike, *, model: Any = None, n_jobs: int | None = None, verbose: bool = False
    ) -> Self:
        """Open an index, and check its files. Nothing is unpickled, and no image is needed.

        Parameters
        ----------
        path : path
            The index's folder.
        model : distance or pipeline, default=None
            The index's model, if it holds your own code. A built-in one is restored.
        n_jobs, verbose
            As in :meth:`build`.

        Returns
        -------
        ImageIndex
            The index.
        """
        index = cls(_resolve(path), model, n_jobs, verbose)
        state = index._state()
        if model is not None:
            index._model_of(state)
        return index

    def update(self, images: Any = None, *, refit: bool = False) -> Self:
        """Describe new and changed files, and drop deleted ones. Renamed ones keep their rows.

        If the folder is missing or empty, this raises an error and the index stays as it is.

        Parameters
        ----------
        images : path or sequence of images, default=None
            The folder's new place, or a new list. By default, what the index was built from.
        refit : bool, default=False
            Whether to fit the model to the collection as it is now, and describe every image again.

        Returns
        -------
        ImageIndex
            This index.
        """
        self._state()
        return self._update(images, refit, {}, is_surely_meant=True)

    def search(
        self,
        queries: Any,
        n_neighbors: int | None = None,
        *,
        rerank: bool = False,
        recall: float = 0.999,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the images that are nearest to each query.

        Parameters
        ----------
        queries : sequence of images
            In any form. One that is in the collection finds itself too.
        n_neighbors : int, default=None
            How many to find: by default 10, or all if there are fewer.
        rerank : bool, default=False
            Whether to reorder the nearest 200 by their neighbour graph, which finds more of the
            query's kind. The first two keep their places, and the distances then no longer rise.
        recall : float, default=0.999
            The share of the true neighbours to aim for, from 0.99 up. With 1, and in collections
            of under 50,000 images, the search is exact.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The model's own distances.
        paths : ndarray of str, of shape (n_queries, n_neighbors)
            Absolute paths. An image that is no file has its name, or its position in the list.
        """
        check_number(n_neighbors, "n_neighbors", 1, also=[None])
        check_number(recall, "recall", 0.99, 1.0)
        images, described_by = check_images(queries), None
        options: dict[str, Any] = {"rerank": bool(rerank), "recall": recall, "n_jobs": self.n_jobs}
        while True:
            state = self._state()
            count = n_neighbors or min(10, len(state.catalogue))
            if count > len(state.catalogue):
                raise ValueError(
                    f"n_neighbors is {count}, but the index holds {len(state.catalogue):,} images."
                )
            try:
                if (model := self._model_of(state)) is not described_by:
                    raster = state.manifest["raster"]
                    given = [with_raster(image, raster) for image in images] if raster else images
                    X, described_by = model.rows(given, self.n_jobs), model
                return nearest_images(state, model.plain, X, int(count), **options)
            except OSError:
                if state.is_latest():  # If not, an update has removed the files of this state.
                    raise

    @property
    def path(self) -> Path:
        """The index's own folder."""
        return self._root

    @property
    def folder(self) -> Path:
        """The folder of the images, or the one that holds all those of a list."""
        return self._state().folder

    @property
    def raster(self) -> dict[str, Any]:
        """The ``value_range`` and ``bands`` that images and queries are read with, if any."""
        return dict(self._state().manifest["raster"])

    @property
    def paths(self) -> list[str]:
        """Every image in the index, sorted."""
        state = self._state()
        return sorted(path_of(state.folder, name) for name, _ in state.catalogue)

    @property
    def skipped(self) -> list[SkippedImage]:
        """The ``(image, reason)`` of each image that could not be read."""
        return self._state().skipped

    @property
    def outgrown(self) -> bool:
        """Whether the model was fitted on the collection, and half or more of that came later."""
        state = self._state()
        has_doubled = len(state.store) >= 2 * state.manifest["n_fitted_rows"]
        return has_doubled and bool(state.model.get("learned_from_collection"))

    def __len__(self) -> int:
        return len(self._state().catalogue)

    def __repr__(self) -> str:
        return f"<ImageIndex at {self._root}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._root, self._given, self.n_jobs, self.verbose)

    def _state(self) -> State:
        state = self._opened
        if state is None or not state.is_latest():
            self._opened = state = State.latest(self._root)
        return state

    def _model_of(self, state: State) -> Model:
        """The state's model. It is restored at first need, since an update often has none."""
        model = self._model
        if model is None or not (model.record is state.model or model.record == state.model):
            # After another process has refitted the index, the model that was given is outdated.
            given = None if model is not None and state.model.get("plain") else self._given
            model = recognise(state.model, self._root, given, lambda: self._recorded_source(state))
        if model is None:
            remedy = "Leave it out" if state.model.get("plain") else "Pass that one as model="
            raise ValueError(
                f"The index in {self._root} was built with {state.model['name']}, "
                + ("which holds your own code" if self._given is None else "and this model differs")
                + f". {remedy}. To change the model, build with refit=True, or pass --refit."
            )
        self._model = model
        return model

    def _update(self, images: Any, refit: bool, raster: Any, *, is_surely_meant: bool) -> Self:
        state = self._state() if (self._root / MANIFEST).exists() else None
        if state and raster and raster != state.manifest["raster"] and not refit:
            raise ValueError(
                f"The index in {self._root} reads its images with another value_range or other "
                "bands. To change them, refit it."
            )
        raster = raster or (state.manifest["raster"] if state else {})
        if images is None and state:
            source = self._recorded_source(state)
        elif isinstance(images, str | os.PathLike):
            source = Source(_absolute_folder(images), raster, excluded=[self._root])
        else:
            source = Source.of_list(images, raster)
        if refit and source.holds_rows:
            raise ValueError("Some of this index's images are not files. Pass the list to refit.")
        listing = survey(source)
        if state and not is_surely_meant:
            check_same_collection(state, source)
        if state and refit and self._given is None and not state.model.get("is_default"):
            raise ValueError(
                f"The index in {self._root} was built with {state.model['name']}. To refit it, "
                "pass the model to fit as model=, or --method in a command."
            )

        is_current = state and not refit and is_up_to_date(state, source, listing)
        needs_model = self._given is not None or not is_current
        current = self._model_of(state) if state and needs_model and not refit else None
        self.changes = Changes()
        if not is_current:
            request = Request(self._given, current, self.n_jobs, self.verbose)
            self._model, self.changes = update(self._root, source, listing.n_files, request, state)
        self._warn()
        return self

    def _recorded_source(self, state: State) -> Source:
        raster = state.manifest["raster"]
        if not state.manifest["is_list"]:
            return Source(state.folder, raster, excluded=[self._root])
        listed = list(_remaining(state))
        if state.some_names() and all(isinstance(image, Held) for _, image in listed):
            raise FileNotFoundError(
                f"None of the listed files is in {state.folder}. If they are on another drive, "
                "plug it in. The index is left as it is."
            )
        return Source(state.folder, raster, listed)

    def _warn(self) -> None:
        if n_skipped := len(self._state().others["skipped"]):
            message = f"Skipped {n_skipped:,} unreadable image(s): see index.skipped."
            warnings.warn(message, SkippedImagesWarning, stacklevel=4)
        if self.outgrown:
            message = (
                "Half or more of the images have come since the index's model was fitted. To fit "
                "it to them all, call index.update(refit=True)."
            )
            warnings.warn(message, OutgrownModelWarning, stacklevel=4)


def _remaining(state: State) -> Iterator[tuple[str, Any]]:
    """What is left of the list that an index was built from."""
    skipped = ((name, -1) for name, _ in state.others["skipped"] if not name.startswith(NO_FILE))
    for name, row in sorted([*state.catalogue, *skipped]):
        if name.startswith(NO_FILE):
            yield name, Held(row)
        elif os.path.lexists(path := path_of(state.folder, name)):
            yield name, path


def _absolute_folder(path: PathLike) -> Path:
    folder = Path(path).expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Pass a folder, or a list of images.")
    return folder.resolve() if ".." in folder.parts else folder.absolute()


def _resolve(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()
