"""The error for names that do not pick out one concept."""

from collections.abc import Hashable
from typing import Any

from .._utils import printable


class UnresolvedConceptsError(ValueError):
    """Some names are unknown to a taxonomy, or have several senses in it.

    The message lists them all, and ends with ``synsets_csv``.

    Attributes
    ----------
    candidates : dict
        For each unresolved name, the concepts that it may mean. Empty for an unknown name.
    synsets_csv : str
        A file for :func:`read_synsets`, filled in with :meth:`Taxonomy.suggest`'s proposals, for
        a person to check. See :meth:`Taxonomy.synsets_csv`.

    Examples
    --------
    >>> from sklearn_semvis.taxonomy import Taxonomy, UnresolvedConceptsError
    >>> try:
    ...     Taxonomy.wordnet().resolve(["tiger", "cheetah"])
    ... except UnresolvedConceptsError as error:
    ...     error.candidates
    {'tiger': ['tiger.n.01', 'tiger.n.02']}
    """

    def __init__(
        self,
        message: str,
        candidates: dict[Any, list[Hashable]] | None = None,
        synsets_csv: str = "",
    ) -> None:
        super().__init__(message)
        self.candidates = candidates or {}
        self.synsets_csv = synsets_csv

    def __str__(self) -> str:
        file = map(printable, self.synsets_csv.rstrip("\n").split("\n"))
        return "\n".join([super().__str__(), "", *file]).rstrip("\n")
