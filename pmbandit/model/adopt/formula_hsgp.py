"""The basis of a Bambi HSGP term on new rows, and the range in which it holds."""

from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.gp.hsgp_approx import calc_eigenvalues, calc_eigenvectors
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.adopt.formula_columns import Columns
from pmbandit.model.adopt.formula_features import Features
from pmbandit.model.graphs.basic import Interpreted


def contribution(term: Any, weights: Variable, columns: Columns) -> Variable:
    """Return a built term's share of the predictor, and confine its columns to its boundary."""
    if term.drop_first:
        raise ModelError(f"Bambi gives {term.name!r} one weight too many. Leave out drop_first=.")
    (component,) = term.term.components
    call, is_grouped = component.call, term.by_levels is not None
    inputs = [columns.evaluated(node, component).values for node in call.args]
    unit = term.maximum_distance if term.scale_predictors else 1.0
    processes = [term.hsgp[level] for level in term.by_levels] if is_grouped else [term.hsgp]
    shares = []
    for place, process in enumerate(processes):
        frozen = [pt.as_tensor(process._X_center), pt.as_tensor(process.L)]
        shift, reach = Interpreted([], frozen)()
        centres = np.atleast_2d(term.mean)[place] + unit * shift
        for node, x, centre, radius in zip(call.args, inputs, centres, unit * reach, strict=True):
            _confine(term.name, columns, node, x, centre - radius, centre + radius)
        scaled = pt.stack([(x - c) / unit for x, c in zip(inputs, centres, strict=True)], axis=1)
        sizes = list(term.m)
        basis = calc_eigenvectors(scaled, reach, calc_eigenvalues(reach, sizes), sizes)
        own = weights[:, place] if is_grouped else weights
        shares.append(Features(basis).times(own))
    if not is_grouped:
        return shares[0]
    by = call.kwargs["by"]
    if not set(names := columns.names_in(by)) <= columns.labels.keys() or not names:
        raise ModelError(f"In {term.name!r}, by= must name a column. Add its groups to the data.")

    def is_in_group(grid: pd.DataFrame) -> np.ndarray:
        places = [list(term.by_levels).index(level) for level in by.eval(grid, component.env)]
        return np.eye(len(shares))[places]

    flags = columns.tabulated(names, is_in_group).values
    return pt.add(*((flags[:, place] * share.T).T for place, share in enumerate(shares)))


def _confine(term: str, columns: Columns, node: Any, x: Variable, low: float, high: float) -> None:
    (own,), names = Interpreted([], [x])(), columns.names_in(node)
    if len(names) != 1 or own.ndim != 1:
        raise ModelError(
            f"The range in which {term!r} holds is not one of a single column. Compute {node} as "
            "a column of the data, and name that in the formula."
        )
    if own.min() < low or own.max() > high:
        raise ModelError(
            f"The basis of {term!r} holds only for {node} from {low:.6g} to {high:.6g}, but the "
            f"data spans {own.min():.6g} to {own.max():.6g}. Give it a larger c= or L=."
        )
    (name,) = names
    if name in columns.labels:
        return
    if str(node) != name:  # The boundary is on another scale, within which the data is known to be.
        low, high = columns.data[name].min(), columns.data[name].max()
    tag = columns.column(name).tag
    (least,), (most,) = getattr(tag, "domain", ((low,), (high,)))
    tag.domain = (float(max(low, least)),), (float(min(high, most)),)
