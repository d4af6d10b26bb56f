"""An ImageNet distance's explanation, as JSON and as text."""

from __future__ import annotations

from typing import Any

import sklearn_semvis as sv

from .._utils import printable
from ._console import format_table

_N_SHOWN, _LEAST_SHOWN = 5, 0.005


def reasons(explanation: sv.distances.Explanation) -> dict[str, Any]:
    found: dict[str, Any] = {
        kind: [{"category": str(c.name), "a": c.count_a, "b": c.count_b} for c in categories]
        for kind, categories in (("together", explanation.together), ("apart", explanation.apart))
    }
    if explanation.text:
        return {name: getattr(explanation, name) for name in ("text", "shows", "common")} | found
    shared = [
        {"category": str(n.name), "image": n.image if isinstance(n.image, str) else f"row {n.row}"}
        for n in explanation.shared
    ]
    return found | {"shared": shared}


def reasons_as_text(reasons: dict[str, Any]) -> str:
    parts, amount = [], "Probability in" if "text" in reasons else "Neighbours of"
    for title, kind in ("Brought together by", "together"), ("Kept apart by", "apart"):
        shown = [c for c in reasons[kind] if c["a"] + c["b"] >= _LEAST_SHOWN][:_N_SHOWN]
        rows = [(c["category"], f"{c['a']:.3g}", f"{c['b']:.3g}") for c in shown]
        table = format_table((title, f"{amount} A", f"{amount} B"), rows)
        parts.append(table if rows else f"{title} no category.")
    if "text" in reasons:
        return "\n" + "\n\n".join([reasons["text"], *parts])
    shared = [f"Pool images near both: {len(reasons['shared'])}"]
    shared += [printable(f"  {n['category']}: {n['image']}") for n in reasons["shared"][:_N_SHOWN]]
    return "\n" + "\n\n".join([*parts, "\n".join(shared)])
