"""Action sets as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.actions.box import Box
from pmbandit.actions.ellipsoid import Ellipsoid
from pmbandit.actions.finite import Finite
from pmbandit.actions.paths import Paths
from pmbandit.actions.polytope import Polytope
from pmbandit.actions.product import Product
from pmbandit.actions.protocol import ActionSet
from pmbandit.actions.simplex import Simplex
from pmbandit.actions.slates import TopK
from pmbandit.actions.values import show
from pmbandit.errors import DataError


def to_plain(actions: ActionSet) -> dict[str, Any]:
    """Write a set as a dict that strict JSON can hold, and that `from_plain` reads back exactly.

    ``"kind"`` is the class's name. The other keys are its constructor's arguments, with arrays as
    nested lists, inner sets as such dicts, and an absent bound as None. Columns are listed as
    pairs, so that they keep their order wherever keys get sorted:

    - Finite: ``"columns": [[name, values], ...]``
    - Box: ``"columns": [[name, {"lower", "upper"} or {"start", "stop", "step"}], ...]``
    - Product: ``"sets": [set, ...]``
    """
    fields: dict[str, Any]
    match actions:
        case Finite():
            fields = {"columns": [[name, rows.tolist()] for name, rows in actions.columns.items()]}
        case Box():
            fields = {"columns": [[name, _ends(ends)] for name, ends in actions.bounds.items()]}
        case Product():
            fields = {"sets": [to_plain(part) for part in actions.sets]}
        case Simplex():
            fields = {"column": actions.column, "size": actions.size, "total": actions.total}
        case Ellipsoid():
            fields = {
                "column": actions.column,
                "center": actions.center.tolist(),
                "radius": actions.radius,
                "shape": actions.shape.tolist(),
            }
        case Polytope():
            fields = {name: array.tolist() for name, array in actions.arguments.items()}
            bounds = actions.bounds.astype(object)
            bounds[np.isinf(actions.bounds)] = None
            fields |= {"column": actions.column, "bounds": bounds.tolist()}
        case TopK():
            fields = {"actions": to_plain(actions.rows), "k": actions.k}
        case Paths():
            fields = {
                "actions": to_plain(actions.rows),
                "edges": [list(edge) for edge in actions.edges],
                "source": actions.source,
                "target": actions.target,
            }
        case _:
            raise DataError(f"Cannot store {show(actions)}. Use one of pmbandit's action sets.")
    return {"kind": type(actions).__name__, **fields}


def from_plain(plain: Mapping[str, Any]) -> ActionSet:
    """Rebuild and validate a set that `to_plain` wrote."""
    try:
        fields = dict(plain)
        kind = fields.pop("kind")
        if kind == "Finite":
            return Finite(dict(fields["columns"]))
        if kind == "Box":
            return Box({name: _read_ends(ends) for name, ends in fields["columns"]})
        if kind == "Product":
            return Product(*map(from_plain, fields["sets"]))
        if "actions" in fields:
            fields["actions"] = from_plain(fields["actions"])
        classes = {each.__name__: each for each in (Simplex, Ellipsoid, Polytope, TopK, Paths)}
        return classes[kind](**fields)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"Cannot read {show(plain)} as a stored action set ({error!r}). It is damaged, or a "
            "newer pmbandit wrote it."
        ) from None


def _ends(ends: tuple[np.ndarray, np.ndarray] | range) -> dict[str, Any]:
    if isinstance(ends, range):
        return {"start": ends.start, "stop": ends.stop, "step": ends.step}
    return {"lower": ends[0].tolist(), "upper": ends[1].tolist()}


def _read_ends(ends: Mapping[str, Any]) -> Any:
    if "start" in ends:
        return range(ends["start"], ends["stop"], ends["step"])
    return ends["lower"], ends["upper"]
