"""The handle through which an index is made, opened, updated and searched."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from ..._utils import check_number, plain_column, unit_rows
from ...images import ImageLike, Raster, check_images
from ...store import ImageJob, SkippedImage, SkippedImagesWarning, StoredFile
from ._model import Json, Model, network_name
from ._ranking import Ranking, Results
from ._state import FORMAT, IMAGES, TEXT, Hit, State, manifest_checksum
from ._update import Changes, Source, Update

Result = TypeVar("Result")
PathLike = str | os.PathLike[str]
Among = Iterable[Any] | None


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

    def __init__(
        self, root: Path, model: Any, n_jobs: int | None, device: str | None, verbose: bool
    ) -> None:
        if not isinstance(root, Path):
            raise TypeError("Make an index with ImageIndex.build or ImageIndex.open.")
        self._root, self._given = root, model
        self.n_jobs, self.device, self.verbose = n_jobs, device, verbose
        self._opened: State | None = None
        self._models: dict[str, Model] = {}
        self.changes = Changes()

    @classmethod
    def build(
        cls,
        images: Any,
        path: PathLike,
        *,
        model: Any = None,
        text: bool | PathLike = False,
        columns: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
        refit: bool = False,
        force: bool = False,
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
        text : bool, str or path, default=False
            Whether to make it searchable with words, from now on. The images then also pass through
            a SigLIP: the one in ``model``, or else SigLIP base (813 MB), or the one named here.
        columns : mapping or data frame, default=None
            Values to keep with a list of images, such as ``{"price": prices}``.
        n_jobs : int, default=None
            Threads, or workers of the active joblib backend.
        device : str, default=None
            Where a network runs, such as ``"cuda"``. By default on a GPU, if there is one.
        refit : bool, default=False
            Whether to replace the model of an existing index, and describe every image again.
        force : bool, default=False
            Whether over half of the images of an existing index may be dropped.
        value_range, bands
            For images from instruments, and their queries: see :class:`images.Raster`.
        verbose : bool, default=False
            Whether to show progress.

        Returns
        -------
        ImageIndex
            The index.
        """
        index = cls(_resolve(path), model, n_jobs, device, verbose)
        FORMAT.check_path(index._root)
        checked = Raster("", value_range, bands)
        raster = {"value_range": checked.value_range, "bands": checked.bands}
        raster = json.loads(json.dumps({name: value for name, value in raster.items() if value}))
        return index._update(images, text, columns, raster, refit, force)

    @classmethod
    def open(
        cls,
        path: PathLike,
        *,
        model: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbose: bool = False,
    ) -> Self:
        """Open an index, and check its files. Nothing is unpickled, and no image is needed.

        Parameters
        ----------
        path : path
            The index's folder.
        model : distance or pipeline, default=None
            The index's model, if it holds your own code. A built-in one is restored.
        n_jobs, device, verbose
            As in :meth:`build`.

        Returns
        -------
        ImageIndex
            The index.
        """
        index = cls(_resolve(path), model, n_jobs, device, verbose)
        state = index._state()
        if model is not None:
            index._model_of(state, IMAGES)
        return index

    def update(
        self,
        images: Any = None,
        *,
        text: bool | PathLike = False,
        columns: Any = None,
        refit: bool = False,
        force: bool = False,
    ) -> Self:
        """Describe new and changed files, and drop deleted ones. Renamed ones keep their rows.

        If the folder is missing or empty, this raises an error and the index stays as it is.

        Parameters
        ----------
        images : path or sequence of images, default=None
            The folder's new place, or a new list. By default, what the index was built from.
        refit : bool, default=False
            Whether to fit the model to the collection as it is now, and describe every image again.
        text, columns, force
            As in :meth:`build`.

        Returns
        -------
        ImageIndex
            This index.
        """
        self._state()
        return self._update(images, text, columns, {}, refit, force)

    def search(
        self,
        queries: Any,
        n_neighbors: int | None = None,
        *,
        among: Among = None,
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
        among : sequence of paths, or mask over ``paths``, default=None
            Find the nearest among these. If they are too few, fewer are returned.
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
            Absolute paths, each a :class:`tasks.Hit` with its ``box`` and ``columns``. An image
            that is no file has its name, or its position in the list.
        """
        check_number(recall, "recall", 0.99, 1.0)
        images = _as_images(queries)

        def search(state: State) -> Results:
            ranking = self._ranking(state, IMAGES, n_neighbors, among)
            return ranking.by_images(self._describe(state, images), bool(rerank), recall)

        return self._read(search)

    def search_text(
        self, texts: Sequence[str], n_neighbors: int | None = None, *, among: Among = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the images that best match each text, in an index that was built with ``text``.

        Parameters
        ----------
        texts : sequence of str
            Such as ``["a dog on a beach"]``. About the first 50 words of each count.
        n_neighbors, among
            As in :meth:`search`.

        Returns
        -------
        distances, paths : ndarray of shape (n_texts, n_neighbors)
            As from :meth:`search`. The distances only rank: those of good matches are near 0.9.
        """
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"Expected a list of texts, such as ['a dog'], not {texts!r:.80}.")
        if not len(texts) or not all(text.strip() for text in texts):
            raise ValueError("A text is empty, or none was given. Say what to search for.")

        def search(state: State) -> Results:
            if TEXT not in state.sets:
                raise ValueError(
                    f"The index in {self._root} cannot be searched with words. To add that, call "
                    "index.update(text=True), or run `semvis index` again with --text."
                )
            ranking = self._ranking(state, TEXT, n_neighbors, among)
            return ranking.by_texts(self._model_of(state, TEXT).text_rows(list(texts), self.device))

        return self._read(search)

    def search_examples(
        self, like: Any, unlike: Any = (), n_neighbors: int | None = None, *, among: Among = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find more images like some, and unlike others. They and identical files are left out.

        Parameters
        ----------
        like, unlike : sequence of images
            In any form. One that is in the index, such as an earlier hit, is not read again.
        n_neighbors, among
            As in :meth:`search`.

        Returns
        -------
        distances, paths : ndarray of shape (n_neighbors,)
            One ranking, as from :meth:`search`. The distances only rank.
        """
        liked = _as_images(like)
        images = [*liked, *(_as_images(unlike) if len(unlike) else ())]

        def search(state: State) -> Results:
            ranking = self._ranking(state, IMAGES, n_neighbors, among)
            store, rows_of_images = state.stores[IMAGES], state.rows_of_images(IMAGES)
            rows = np.full(len(images), -1)
            for n, image in enumerate(images):
                found = state.positions_of(image)
                if len(found) == 1:
                    rows[n] = rows_of_images[found[0]]
                else:
                    rows[n] = store.find(np.array(ImageJob.keys([image])))[0]
            X = store.take(rows)
            if len(new := np.flatnonzero(rows < 0)):
                X[new] = self._describe(state, [images[n] for n in new])
            is_other = ~np.isin(rows_of_images, rows)
            ranking.among = is_other if ranking.among is None else is_other & ranking.among
            distances, paths = ranking.by_examples(X, np.arange(len(X)) < len(liked))
            return distances[0], paths[0]

        return self._read(search)

    def rows(self, paths: Iterable[PathLike] | None = None) -> np.ndarray:
        """Give the stored rows of images. Under cosine they have unit length.

        Parameters
        ----------
        paths : sequence of paths, default=None
            By default all of ``paths``. A file of several crops gives its next one each time.

        Returns
        -------
        ndarray of float32, of shape (n_images, n_features)
            The rows, in that order.
        """
        wanted = None if paths is None else _listed(paths)

        def read(state: State) -> np.ndarray:
            rows, store = state.rows_of_images(IMAGES), state.stores[IMAGES]
            if wanted is not None:
                found = [tuple(state.positions_of(path)) for path in wanted]
                if () in found:
                    raise ValueError(self._absent(wanted[found.index(())]))
                turns = {positions: cycle(positions) for positions in found}
                rows = rows[[next(turns[positions]) for positions in found]]
            return unit_rows(store.take(rows)) if store.metric == "cosine" else store.take(rows)

        return self._read(read)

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
    def paths(self) -> list[Hit]:
        """Every image in the index, sorted, as a :class:`tasks.Hit`."""
        state = self._state()
        return [entry.hit(state.folder) for entry in state.catalogue.images()]

    @property
    def skipped(self) -> list[SkippedImage]:
        """The ``(image, reason)`` of each image that could not be read."""
        state = self._state()
        return [SkippedImage(e.path(state.folder), str(e.fault)) for e in state.catalogue.skipped()]

    @property
    def outgrown(self) -> bool:
        """Whether the model was fitted on the collection, and half or more of that came later."""
        state = self._state()
        has_doubled = len(state.stores[IMAGES]) >= 2 * state.sets[IMAGES]["n_fitted_rows"]
        return has_doubled and bool(state.sets[IMAGES]["model"].get("learned_from_collection"))

    def __len__(self) -> int:
        return self._state().catalogue.n_images

    def __repr__(self) -> str:
        return f"<ImageIndex at {self._root}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._root, self._given, self.n_jobs, self.device, self.verbose)

    def _state(self) -> State:
        return self._read(lambda state: state)

    def _read(self, function: Callable[[State], Result]) -> Result:
        """``function`` of the latest state, again if an update removes that state's files."""
        while True:
            checksum, state = manifest_checksum(self._root), self._opened
            try:
                if state is None or state.checksum != checksum:
                    self._opened = state = State(self._root)
                StoredFile.verify_all(state.catalogue_files)
                return function(state)
            except OSError:
                if manifest_checksum(self._root) == checksum:
                    raise

    def _model_of(self, state: State, name: str) -> Model:
        """A set's model. It is restored at first use, since an update often does not need it."""
        record, model = state.sets[name]["model"], self._models.get(name)
        if model is None or any(model.record[key] != record[key] for key in ("name", "state")):
            # After another process has refitted the index, the model that was given is outdated.
            given = None if name != IMAGES or (model and record.get("plain")) else self._given
            source = Source(state.folder, self._root, state.manifest["raster"])
            sample = partial(source.sample, state.catalogue)
            model = Model.recognise(record, self._root, given, sample)
        if model is None:
            remedy = "Leave it out" if record.get("plain") else "Pass that one as model="
            raise ValueError(
                f"The index in {self._root} was built with {record['name']}, "
                + ("which holds your own code" if self._given is None else "and this model differs")
                + f". {remedy}. To change the model, build with refit=True, or pass --refit."
            )
        self._models[name] = model
        return model

    def _describe(self, state: State, images: Sequence[ImageLike]) -> np.ndarray:
        model, n_features = self._model_of(state, IMAGES), state.stores[IMAGES].n_features
        X = model.rows(images, state.manifest["raster"], self.n_jobs, self.device)
        if X.shape[1] != n_features:
            raise ValueError(
                f"The model gives rows of {X.shape[1]} values, but those of the index in "
                f"{self._root} have {n_features}. Pass the model that it was built with."
            )
        return X.astype(np.float32)

    def _ranking(self, state: State, name: str, n_neighbors: int | None, among: Among) -> Ranking:
        check_number(n_neighbors, "n_neighbors", 1, also=[None])
        count, n_images = int(n_neighbors or 10), state.catalogue.n_images
        if n_neighbors and count > n_images and among is None:
            raise ValueError(f"n_neighbors is {count}, but the index holds {n_images:,} images.")
        mask = None if among is None else self._mask(state, among)
        return Ranking(state, name, self._model_of(state, name).plain, count, mask, self.n_jobs)

    def _mask(self, state: State, among: Iterable[Any]) -> np.ndarray:
        """Which images are among these. A list may name some that the index has skipped."""
        n_images = state.catalogue.n_images
        given = _listed(among)
        if any(isinstance(each, bool | np.bool_) for each in given):  # A missing value is False.
            if len(given) != n_images:
                raise ValueError(
                    f"among has {len(given):,} values, but a mask needs one for each of the "
                    f"{n_images:,} images in index.paths."
                )
            return np.array(given, bool)
        found = list(map(state.positions_of, given))
        if absent := [image for image, own in zip(given, found, strict=True) if not own]:
            if len(absent) == len(given):
                raise ValueError(f"among takes paths, or a mask. {self._absent(absent[0])}")
            message = f"Ignored {len(absent):,} of the images to search among."
            warnings.warn(f"{message} {self._absent(absent[0])}", stacklevel=6)
        return np.bincount(np.fromiter(chain(*found), int), minlength=n_images) > 0

    def _absent(self, image: object) -> str:
        return f"{str(image)!r:.200} is not in the index in {self._root}: see index.paths."

    def _update(
        self,
        images: Any,
        text: bool | PathLike,
        columns: Any,
        raster: Json,
        refit: bool,
        force: bool,
    ) -> Self:
        root = self._root
        state = self._state() if (root / FORMAT.manifest).exists() else None
        if state and raster and raster != state.manifest["raster"] and not refit:
            raise ValueError(
                f"The index in {root} reads its images with another value_range or other bands. To "
                "change them, refit it."
            )
        raster = raster or (state.manifest["raster"] if state else {})
        is_folder = isinstance(images, str | os.PathLike)
        if columns is not None and (is_folder or images is None):
            raise ValueError("columns needs a list of images, with one value for each.")
        if images is None and state:
            source = Source.recorded(state, raster)
        elif is_folder:
            source = Source(_absolute_folder(images), root, raster)
        else:
            source = Source.of_list(images, columns, root, raster)
        text = network_name(text) if isinstance(text, str | os.PathLike) else bool(text)
        sets = state.sets if state else {}
        record, words = (sets.get(name, {}).get("model", {}) for name in (IMAGES, TEXT))
        adds_text = bool(text) and not (words and text in (True, words["name"]))
        if adds_text and words and not refit:
            raise ValueError(
                f"The index in {root} reads words with {words['name']}. To change that, refit it."
            )
        if (refit or adds_text) and any(source.image(e) is None for e in source.listed or ()):
            raise ValueError("Some of this index's images are not files. Pass the list again.")
        if state and refit and self._given is None and not record.get("is_default"):
            raise ValueError(
                f"The index in {root} was built with {record['name']}. To refit it, pass the model "
                "to fit as model=, or --method in a command."
            )

        update = Update(source, state, force, self.n_jobs, self.device, self.verbose)
        has_model = record.get("plain") or self._given is not None
        can_migrate = state and state.is_format_1 and has_model and os.access(root, os.W_OK)
        self.changes = Changes()
        if refit or adds_text or can_migrate or update.has_work():
            is_kept = {IMAGES: not refit, TEXT: not adds_text}
            kept = {name: self._model_of(self._state(), name) for name in sets if is_kept[name]}
            self.changes, self._models = update.run(kept, self._given, text), kept
        elif state and self._given is not None:
            self._model_of(state, IMAGES)
        self._warn()
        return self

    def _warn(self) -> None:
        if n_skipped := len(self.skipped):
            message = f"Skipped {n_skipped:,} unreadable image(s): see index.skipped."
            warnings.warn(message, SkippedImagesWarning, stacklevel=4)
        if self.outgrown:
            message = (
                "Half or more of the images have come since the index's model was fitted. To fit "
                "it to them all, call index.update(refit=True)."
            )
            warnings.warn(message, OutgrownModelWarning, stacklevel=4)


def _as_images(given: Any) -> Sequence[ImageLike]:
    return [each.image if isinstance(each, Hit) else each for each in check_images(given)]


def _listed(paths: Iterable[Any]) -> list[Any]:
    if isinstance(paths, str | os.PathLike):
        raise TypeError("Expected a list of paths. Wrap a single one in a list: [path].")
    return list(paths.flat if isinstance(paths, np.ndarray) else plain_column(paths))


def _absolute_folder(path: PathLike) -> Path:
    folder = Path(path).expanduser()
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Pass a folder, or a list of images.")
    return folder.resolve() if ".." in folder.parts else folder.absolute()


def _resolve(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()
