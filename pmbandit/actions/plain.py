"""Action sets as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.actions.base import ActionSet
from pmbandit.actions.box import Box
from pmbandit.actions.ellipsoid import Ellipsoid
from pmbandit.actions.finite import Finite
from pmbandit.actions.paths import Paths, WholePaths
from pmbandit.actions.polytope import Polytope
from pmbandit.actions.product import Product
from pmbandit.actions.rankings import Rankings
from pmbandit.actions.simplex import Simplex
from pmbandit.actions.slates import TopK
from pmbandit.actions.values import show
from pmbandit.errors import DataError

_KINDS = {
    kind.__name__: kind
    for kind in (
        Box,
        Ellipsoid,
        Finite,
        Paths,
        Polytope,
        Product,
        Rankings,
        Simplex,
        TopK,
        WholePaths,
    )
}


def to_plain(value: Any) -> Any:
    """Write a set as a dict that strict JSON can hold, and that `from_plain` reads back exactly.

    ``"kind"`` is the class's name, and the other keys are its definition. That lists columns as
    pairs, so that they keep their order wherever keys get sorted.
    """
    if isinstance(value, ActionSet):
        return {"kind": type(value).__name__, **to_plain(value._definition())}
    if isinstance(value, dict):
        return {name: to_plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def from_plain(plain: Mapping[str, Any]) -> ActionSet:
    """Rebuild and validate a set that `to_plain` wrote."""
    try:
        fields = dict(plain)
        if "sets" in fields:
            fields["sets"] = map(from_plain, fields["sets"])
        if "actions" in fields:
            fields["actions"] = from_plain(fields["actions"])
        return _KINDS[fields.pop("kind")]._from_definition(fields)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"Cannot read {show(plain)} as a stored action set ({error!r}). It is damaged, or a "
            "newer pmbandit wrote it."
        ) from None
