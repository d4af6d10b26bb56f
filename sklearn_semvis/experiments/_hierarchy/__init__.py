"""Deselaers and Ferrari's analyses of visual scale and distance along a hierarchy."""

from ._analysis import HierarchyAnalysis, analyze_hierarchy

__all__ = ["HierarchyAnalysis", "analyze_hierarchy"]
