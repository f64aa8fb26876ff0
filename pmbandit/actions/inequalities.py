"""Reading the arguments of `scipy.optimize.linprog`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.values import as_floats, read_only, show
from pmbandit.errors import DataError, near_match
from pmbandit.rows.labels import Axis, axes_of, in_order


def read_constraints(
    A_ub: Any, b_ub: Any, A_eq: Any, b_eq: Any, bounds: Any, integrality: Any, named: list[Axis]
) -> tuple[dict[str, np.ndarray], list[Axis]]:
    """Give each argument as a read-only array of its full shape, and the variables' labels."""
    if named:
        names = named[0].labels
        A_ub, A_eq = (_by_name(A, names, f"A_{k}") for A, k in ((A_ub, "ub"), (A_eq, "eq")))
        if isinstance(bounds, pd.DataFrame) and set(bounds) & set(names):
            bounds = bounds.to_dict("list")
        if isinstance(bounds, Mapping):
            bounds = _filled(bounds, names, (0, None), "bounds")
        if isinstance(integrality, Mapping):
            integrality = _filled(integrality, names, 0, "integrality")
    firsts = [
        A.iloc[0] if isinstance(A, pd.DataFrame) else A[0]
        for A in (A_ub, A_eq)
        if axes_of(A)[1:] and len(A)
    ]
    terms = (
        named
        or axes_of(
            *firsts, bounds if np.ndim(getattr(bounds, "values", 0)) == 2 else None, integrality
        )[:1]
    )
    pairs = {"ub": _read_pair("ub", A_ub, b_ub, terms), "eq": _read_pair("eq", A_eq, b_eq, terms)}
    bounds = _read_bounds(in_order(bounds, terms, "bounds") if axes_of(bounds)[1:] else bounds)
    integrality = in_order(integrality, terms, "integrality")
    integrality = as_floats(0 if integrality is None else integrality, "integrality")
    if integrality.ndim > 1 or not np.isin(integrality, (0, 1)).all():
        raise DataError("integrality must be 0 (continuous) or 1 (integer), for all or for each.")

    sizes = {f"A_{kind}": pair[0].shape[1] for kind, pair in pairs.items() if pair}
    if bounds.ndim == 2 and (len(bounds) > 1 or not sizes):
        sizes["bounds"] = len(bounds)
    if integrality.ndim:
        sizes["integrality"] = len(integrality)
    if len(set(sizes.values())) > 1:
        raise DataError(f"The Polytope's arguments disagree on the number of variables: {sizes}.")
    size = next(iter(sizes.values()), len(named[0].labels) if named else 0)
    if size == 0:
        raise DataError("The Polytope has no variables. Give A_ub, A_eq, or bounds for each one.")

    arrays = {
        "bounds": np.broadcast_to(bounds, (size, 2)),
        "integrality": np.broadcast_to(integrality == 1, size),
    }
    for kind, pair in pairs.items():
        arrays[f"A_{kind}"], arrays[f"b_{kind}"] = pair or (np.zeros((0, size)), np.zeros(0))
    return {name: read_only(array.copy()) for name, array in arrays.items()}, terms


def _by_name(matrix: Any, names: Sequence[str], what: str) -> Any:
    """A row that is a mapping may leave out the columns that it does not involve."""
    if not isinstance(matrix, list | tuple):
        return matrix
    return [_filled(row, names, 0, what) if isinstance(row, Mapping) else row for row in matrix]


def _filled(given: Mapping[str, Any], names: Sequence[str], default: Any, what: str) -> list[Any]:
    for name in (name for name in given if name not in names):
        raise DataError(
            f"{what} names {name!r}, but the Polytope's columns are {list(names)}."
            + near_match(name, names)
        )
    return [given.get(name, default) for name in names]


def _read_pair(
    kind: str, matrix: Any, vector: Any, terms: list[Axis]
) -> tuple[np.ndarray, np.ndarray] | None:
    from scipy.sparse import issparse

    if matrix is None and vector is None:
        return None
    if matrix is None or vector is None:
        raise DataError(f"A_{kind} and b_{kind} go together. Give both or neither.")
    vector = in_order(vector, axes_of(matrix)[:1], f"b_{kind}")
    matrix = in_order(matrix, [None, *terms], f"A_{kind}")
    matrix = as_floats(matrix.toarray() if issparse(matrix) else matrix, f"A_{kind}")
    vector = as_floats(vector, f"b_{kind}").ravel()
    if matrix.shape == vector.shape == (0,):
        return None
    if matrix.ndim != 2 or len(matrix) != len(vector):
        raise DataError(
            f"A_{kind} has shape {matrix.shape} and b_{kind} has {len(vector)} entries. A_{kind} "
            f"needs a row for each entry of b_{kind} and a column for each variable."
        )
    return matrix, vector


def _read_bounds(given: Any) -> np.ndarray:
    try:
        ends = np.array((0, None) if given is None else given, dtype=object)
        if ends.ndim not in (1, 2) or ends.shape[-1] != 2:
            raise ValueError
        absent = np.array([end is None for end in ends.flat], dtype=bool).reshape(ends.shape)
        bounds = np.where(absent, [-np.inf, np.inf], ends).astype(float)
    except (TypeError, ValueError):
        raise DataError(
            f"bounds must be one pair (lower, upper) or one for each variable, not {show(given)}."
        ) from None
    for position, (lower, upper) in enumerate(np.atleast_2d(bounds)):
        if not lower <= upper or lower == np.inf or upper == -np.inf:
            raise DataError(
                f"The bounds of variable {position} are ({lower}, {upper}). Give them as "
                "(lower, upper), with None for no bound."
            )
    return bounds
