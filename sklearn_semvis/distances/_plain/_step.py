"""How a step is written down. Every distance imports this, so it imports nothing slow."""

from collections.abc import Callable
from typing import Any

Step = dict[str, Any]


def step(operation: str, **arguments: Any) -> Step:
    return {"operation": operation, **arguments}


def own_step(function: Callable[[Any], Any]) -> Step:
    """A step that has no plain form. A distance that holds one cannot be stored."""
    return step("own", function=function)
