"""Deselaers and Ferrari's analyses of visual scale and distance along a hierarchy."""

from ._analysis import HierarchyAnalysis, analyze_hierarchy, readable_name
from ._rows import LabelledRows, encode_labels

__all__ = [
    "HierarchyAnalysis",
    "LabelledRows",
    "analyze_hierarchy",
    "encode_labels",
    "readable_name",
]
