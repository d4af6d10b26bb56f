"""Deselaers and Ferrari's analyses of visual scale and distance along a hierarchy."""

from ._analysis import HierarchyAnalysis, analyze_hierarchy, ranked_prototypes, readable_name
from ._rows import Data, LabelledRows, encode_labels
from ._tables import for_json, records

__all__ = [
    "Data",
    "HierarchyAnalysis",
    "LabelledRows",
    "analyze_hierarchy",
    "encode_labels",
    "for_json",
    "ranked_prototypes",
    "readable_name",
    "records",
]
