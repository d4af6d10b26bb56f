"""The public class for a hierarchy of concepts, and the distances between very many of them."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._utils import row_blocks
from . import _build, _layout, _paths, _wordnet
from ._graph import Graph
from ._information import information_content
from ._lexicon import Lexicon
from ._measures import Request, semantic_matrix
from ._resolve import Resolver, as_list
from ._suggest import Suggestions, check_visual

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Concepts = Hashable | Iterable[Hashable]
Names = Mapping[Any, Any] | None


class Taxonomy:
    """An immutable hierarchy of concepts with one root: a tree, or a DAG.

    Make one with :meth:`wordnet`, :meth:`from_nltk`, :meth:`from_edges`, :meth:`from_paths` or
    :meth:`from_csv`. Several roots get one virtual root, ``"<root>"``.

    A *concept* is an id (``"n02958343"``), a synset name (``"car.n.01"``), an NLTK synset, or a
    class name in any letter case, with spaces, hyphens or underscores, singular or plural. A name
    with several senses raises :class:`~sklearn_semvis.taxonomy.UnresolvedConceptsError`, unless
    ``mapping``, a dict from names to concepts, settles it.

    Examples
    --------
    >>> wordnet = Taxonomy.wordnet()
    >>> wordnet.distance(["Cheetahs", "tiger.n.02", "n02958343"], measure="rada")
    array([[ 0.,  2., 18.],
           [ 2.,  0., 18.],
           [18., 18.,  0.]])
    """

    def __init__(self, graph: Graph, lexicon: Lexicon) -> None:
        self._graph = graph
        self._lexicon = lexicon
        self._shipped = False

    @staticmethod
    @cache
    def wordnet() -> "Taxonomy":
        """WordNet 3.0's nouns, whose ids are ImageNet's. It comes with the package."""
        taxonomy = Taxonomy(*_wordnet.load(_wordnet.SHIPPED))
        taxonomy._shipped = True
        return taxonomy

    @classmethod
    def from_nltk(cls, reader: Any, *, lang: str = "eng") -> "Taxonomy":
        """The nouns of an NLTK reader, such as ``nltk.corpus.wordnet31``, named in ``lang``."""
        return cls(*_build.checked_for_cycles(*_wordnet.read_nltk(reader, lang)))

    @classmethod
    def from_edges(cls, child_parent_pairs: Iterable[object]) -> "Taxonomy":
        """A tree or DAG from ``(child, parent)`` pairs, a dict, or a data frame of them.

        The columns of a data frame are found by their names, as in :meth:`from_csv`.

        Examples
        --------
        >>> Taxonomy.from_edges([("cat", "pet"), ("dog", "pet")]).children("pet")
        ['cat', 'dog']
        """
        if hasattr(child_parent_pairs, "iloc") and hasattr(child_parent_pairs, "columns"):
            return cls(*_layout.from_frame(child_parent_pairs, as_levels=False))
        return cls(*_build.from_edges(child_parent_pairs))

    @classmethod
    def from_paths(
        cls, paths: Iterable[str | Sequence[str]], *, sep: str | None = None
    ) -> "Taxonomy":
        """A tree from paths. A node's id is its whole path, and any ending of that names it.

        A path is text, a sequence of levels, or a row of a data frame with a column for each level.
        Text is split at ``sep``. By default that is found in the paths: ``>``, ``/``, a backslash,
        ``|``, ``::`` or an arrow.

        Examples
        --------
        >>> shop = Taxonomy.from_paths(["Bikes > Accessories", "Phones > Accessories"])
        >>> shop.resolve(["phones > accessories"])
        ['Phones > Accessories']
        """
        if hasattr(paths, "columns"):
            if len(paths.columns) > 1:
                return cls(*_layout.from_frame(paths, as_levels=True))
            paths = paths.to_numpy()  # type: ignore[attr-defined]
        return cls(*_paths.from_paths(paths, sep))

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str]) -> "Taxonomy":
        """A tree or DAG from a UTF-8 CSV file.

        Its columns are ``child,parent``, or ``id,name,parent_id``, or one for each level, or a
        ``path``. Where a concept has both an id and a name, either picks it out.

        A short path ends in blank cells, or repeats its last name. Its first level is never blank.
        ``1.0`` is the id ``1``, and a number that is used at several levels means the leaf. A
        further column that might be a level is an error: number the levels. Letter case does not
        matter, except that single letters stay distinct.
        """
        return cls(*_layout.read_hierarchy(path))

    def similarity(
        self,
        a: Concepts,
        b: Concepts = None,
        *,
        measure: str,
        ic: object = "intrinsic",
        mapping: Names = None,
        dtype: DTypeLike | None = None,
    ) -> np.ndarray:
        """The semantic similarity of every concept in ``a`` to every concept in ``b``.

        A measure that is defined as a distance becomes ``1 / (1 + d)``.

        Parameters
        ----------
        a, b : list of concepts
            ``b`` defaults to ``a``.
        measure : str
            "rada" (or "path"), "resnik_depth", "maedche_staab", "sanchez", "jcn", "lin",
            "resnik", "lch", "wup" or "lca_height".
        ic : "intrinsic", mapping, BackgroundPool or path, default="intrinsic"
            The information content for "jcn", "lin" and "resnik": Zhou's formula; each concept's
            own number of images, in a mapping or a pool; or NLTK's, loaded or as a file.
        mapping : dict, optional
            The concept that a name stands for, in ``a``, ``b`` and ``ic``.
        dtype : data type, optional
            By default float64, and float32 beyond 10,000 x 10,000 entries.

        Returns
        -------
        ndarray of shape (len(a), len(b))

        Notes
        -----
        The tests compare six measures with NLTK on 5,000 pairs of nouns. They agree to 1e-12,
        except as follows.

        - NLTK's ``jcn`` is ``1 / d``: 1e300 from a concept to itself, and 0 with the root.
        - NLTK's ``wup`` may depend on the order of the two, and gives 0.93 from dog to dog. Here it
          is the larger of both orders, and 1 from a concept to itself.
        - For a count of zero, NLTK's information content is 1e300. Here such a concept counts half
          as much as the rarest one that was seen.
        - ``lin`` from the root to itself is 1, where NLTK divides by zero.
        - Verbs, adjectives and adverbs are an error.
        """
        return semantic_matrix(self._request(a, b, ic, mapping), measure, dtype)

    def distance(
        self,
        a: Concepts,
        b: Concepts = None,
        *,
        measure: str,
        ic: object = "intrinsic",
        mapping: Names = None,
        dtype: DTypeLike | None = None,
    ) -> np.ndarray:
        """The semantic distances, with the parameters of :meth:`similarity`.

        A measure that is defined as a similarity becomes ``(s(x, x) + s(y, y)) / 2 - s(x, y)``.
        """
        request = self._request(a, b, ic, mapping)._replace(as_distance=True)
        return semantic_matrix(request, measure, dtype)

    def information_content(
        self, concepts: Concepts, *, ic: object = "intrinsic", mapping: Names = None
    ) -> np.ndarray:
        """Each concept's information content, with ``ic`` as in :meth:`similarity`."""
        return self._information(ic, mapping, self._nodes(concepts, mapping))

    def resolve(self, concepts: Concepts, mapping: Names = None) -> list[Any]:
        """The id of each concept."""
        return self._ids(self._nodes(concepts, mapping))

    def senses(self, name: Hashable) -> list[Any]:
        """The id of every concept that a name may mean, most frequent first. It may be none."""
        return [self._lexicon.ids[node] for node in self._lexicon.candidates(*as_list([name]))]

    def suggest(
        self, names: Concepts, mapping: Names = None, *, visual: ArrayLike | None = None
    ) -> Suggestions:
        """Propose a mapping for class names, for a person to check.

        It prefers physical objects, senses near the other classes, and frequent senses. It also
        reads compounds and near spellings. A name with no likely concept is left out.

        Parameters
        ----------
        names : list of str
            The class names.
        mapping : dict, optional
            Names that keep their concept.
        visual : array-like of shape (n_names, n_features), optional
            The mean embedding of each class's images. A sense then counts for more if it is near
            those of the classes that look most alike. If the rows are the mean probabilities of an
            :class:`ImageNetClassifier`, it also counts for more if it is near what they show.

        Returns
        -------
        dict
            A concept for each name. Its attribute ``unsure`` has the names that most need checking,
            each with its other likely concepts.

        Examples
        --------
        >>> Taxonomy.wordnet().suggest(["crane", "heron", "stork"])["crane"]
        'crane.n.05'
        >>> Taxonomy.wordnet().suggest(["crane", "forklift", "winch"])["crane"]
        'crane.n.04'
        """
        names = as_list(names)
        return self._resolver(mapping).suggest(names, check_visual(visual, names))

    def synsets_csv(
        self, names: Concepts, mapping: Names = None, *, visual: ArrayLike | None = None
    ) -> str:
        """:meth:`suggest`'s proposals as a file for :func:`~sklearn_semvis.taxonomy.read_synsets`.

        Each name has its concept, that concept's parent and definition, and "unsure" if it is.
        """
        names = as_list(names)
        return self._resolver(mapping).synsets_csv(names, check_visual(visual, names))

    def definition(self, concept: Hashable, mapping: Names = None) -> str:
        """The beginning of WordNet's definition. Outside WordNet, it is empty."""
        return self._lexicon.definition(self._node(concept, mapping))

    def name(self, concept: Hashable, mapping: Names = None) -> str:
        """A readable name, such as "car"."""
        return self._lexicon.name(self._node(concept, mapping))

    def unique_name(self, concept: Hashable, mapping: Names = None) -> Any:
        """The synset name, such as "car.n.01". Outside WordNet, the id."""
        return self._lexicon.unique_name(self._node(concept, mapping))

    @property
    def root(self) -> Any:
        """The id of the root."""
        return self._lexicon.ids[self._graph.roots[0]]

    @property
    def max_depth(self) -> int:
        """The greatest :meth:`depth`."""
        return self._graph.max_depth

    def depth(self, concept: Hashable, mapping: Names = None, *, shortest: bool = False) -> int:
        """The number of edges on the longest path from the root, or on the shortest."""
        depths = self._graph.shortest_depth if shortest else self._graph.depth
        return int(depths[self._node(concept, mapping)])

    def parents(self, concept: Hashable, mapping: Names = None) -> list[Any]:
        """The ids directly above a concept. In WordNet, instance hypernyms count."""
        return self._ids(self._graph.up.of(self._node(concept, mapping)))

    def children(self, concept: Hashable, mapping: Names = None) -> list[Any]:
        """The ids directly below a concept."""
        return self._ids(self._graph.down.of(self._node(concept, mapping)))

    def ancestors(self, concept: Hashable, mapping: Names = None) -> list[Any]:
        """The ids above a concept, nearest first, without the concept itself."""
        return self._ids(self._graph.up.reach(self._node(concept, mapping))[1:])

    def descendants(self, concept: Hashable, mapping: Names = None) -> list[Any]:
        """The ids below a concept, nearest first, without the concept itself."""
        return self._ids(self._graph.down.reach(self._node(concept, mapping))[1:])

    def common_ancestor(self, a: Hashable, b: Hashable, mapping: Names = None) -> Any:
        """The id of the deepest concept that is, or is above, both ``a`` and ``b``."""
        above = [self._graph.up.reach(n) for n in self._nodes([a, b], mapping)]
        shared = np.intersect1d(above[0], above[1])
        return self._lexicon.ids[shared[self._graph.depth[shared].argmax()]]

    def ancestor_matrix(self, concepts: Concepts, mapping: Names = None) -> "csr_array":
        """A sparse matrix with 1 where concept ``i`` is, or is below, ``list(taxonomy)[j]``."""
        from scipy.sparse import csr_array

        indptr, indices, _, nodes = self._graph.ancestry(self._nodes(concepts, mapping))
        shape = len(indptr) - 1, len(self)
        return csr_array((np.ones(len(indices)), nodes[indices], indptr), shape).sorted_indices()

    def subgraph(self, concepts: Concepts, mapping: Names = None) -> "Taxonomy":
        """The taxonomy that some concepts induce: they and all their ancestors.

        Measures that use the taxonomy's size or depth then use the subgraph's.
        """
        if not len(own := self._nodes(concepts, mapping)):
            raise ValueError("A subgraph needs at least one concept, and none was given.")
        nodes = np.sort(self._graph.up.reach(own))
        return Taxonomy(self._graph.restricted_to(nodes), self._lexicon.take(nodes))

    def to_tree(self) -> "Taxonomy":
        """Brust and Denzler's reduction: each concept keeps the parent with the most children."""
        return Taxonomy(self._graph.tree, self._lexicon)

    def edges(self) -> list[tuple[Any, Any]]:
        """All ``(child, parent)`` pairs of ids."""
        return list(zip(self._ids(self._graph.child), self._ids(self._graph.parent), strict=True))

    def __len__(self) -> int:
        return self._graph.n_nodes

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._lexicon.ids)

    def __contains__(self, concept: Hashable) -> bool:
        (name,) = as_list([concept])
        return self._resolver(None).is_clear(name, self._lexicon.candidates(name))

    def __repr__(self) -> str:
        if self._shipped:
            return "Taxonomy.wordnet()"
        return f"<Taxonomy of {len(self):,} concepts under {self.name(self.root)!r}>"

    def __deepcopy__(self, memo: dict[int, object]) -> "Taxonomy":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return (Taxonomy.wordnet, ()) if self._shipped else (Taxonomy, (self._graph, self._lexicon))

    def _resolver(self, mapping: Names) -> Resolver:
        return Resolver(self._graph, self._lexicon, mapping)

    def _nodes(self, concepts: Concepts, mapping: Names) -> np.ndarray:
        return self._resolver(mapping)(as_list(concepts))

    def _node(self, concept: Hashable, mapping: Names) -> int:
        return int(self._nodes([concept], mapping)[0])

    def _information(self, ic: object, mapping: Names, nodes: np.ndarray) -> np.ndarray:
        resolve = partial(self._nodes, mapping=mapping)
        return information_content(ic, nodes, self._graph, self._lexicon, resolve)

    def _ids(self, nodes: np.ndarray) -> list[Any]:
        return list(map(self._lexicon.ids.__getitem__, nodes.tolist()))

    def _request(self, a: Concepts, b: Concepts, ic: object, mapping: Names) -> Request:
        resolve, a = self._resolver(mapping), as_list(a)
        # Both sides are resolved together, so that one error lists every unresolved name.
        nodes = resolve(a if b is None else a + as_list(b))
        rows, columns = (nodes, nodes) if b is None else (nodes[: len(a)], nodes[len(a) :])
        information = partial(self._information, ic, mapping)
        return Request(self._graph, rows, columns, information, self._lexicon.unique_names)


def check_taxonomy(taxonomy: object) -> Taxonomy:
    """The given taxonomy, or WordNet in place of None."""
    if taxonomy is not None and not isinstance(taxonomy, Taxonomy):
        raise ValueError(
            f"taxonomy must be a Taxonomy, not a {type(taxonomy).__name__}. Make one with "
            "Taxonomy.from_csv, from_edges or from_paths."
        )
    return Taxonomy.wordnet() if taxonomy is None else taxonomy


@dataclass
class CategoryDistances:
    """The matrix ``D`` of ``scale`` times the distances between ``concepts``, made in blocks."""

    taxonomy: Taxonomy
    concepts: Sequence[Hashable]
    measure: str
    ic: object = "intrinsic"
    scale: float = 1.0

    def between(self, rows: np.ndarray | slice, columns: np.ndarray | slice) -> np.ndarray:
        """``D[rows][:, columns]``."""
        codes = np.arange(len(self.concepts))
        a, b = ([self.concepts[code] for code in codes[side].tolist()] for side in (rows, columns))
        return self.scale * self.taxonomy.distance(a, b, measure=self.measure, ic=self.ic)

    def towards(
        self, histograms: "np.ndarray | csr_array", columns: np.ndarray | slice
    ) -> np.ndarray:
        """``histograms @ D[:, columns]``. Sparse histograms cost only the rows that they use."""
        codes = np.arange(len(self.concepts))
        used = codes if isinstance(histograms, np.ndarray) else np.unique(histograms.indices)
        total = np.zeros((histograms.shape[0], len(codes[columns])))
        for block in row_blocks(len(used), 128 * total.shape[1], max_rows=2048):
            weights = histograms[:, used[block]].astype(np.float64)
            total += weights @ self.between(used[block], columns)
        return total

    def toarray(self) -> np.ndarray:
        return self.between(slice(None), slice(None)).astype(np.float32)
