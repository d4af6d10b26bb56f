"""Copies of one picture. Matching regions propose pairs, and their pixels decide."""

from ._groups import copy_groups, find_duplicates
from ._survey import Survey

__all__ = ["Survey", "copy_groups", "find_duplicates"]
