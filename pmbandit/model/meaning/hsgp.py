"""Find the columns on whose placeholder rows `pm.gp.HSGP` froze a basis."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph.basic import Apply, Constant, Variable

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import Interpreted, bare, nodes, operation, reads, substitute
from pmbandit.rows.schema import Domain

_TRIED_ROWS = 1000
_MARGIN = 0.1
"""The share of its width by which an input may leave its range. PyMC asks for c >= 1.2."""


def frozen_domains(
    columns: Collection[Variable], order: Sequence[Apply], random: Collection[Variable]
) -> dict[Variable, Domain]:
    """Return the placeholders' range, for each column that feeds such a basis."""
    domains = {}
    for inputs, centre in _centred_inputs(order):
        read = reads([inputs])
        feeding = [data for data in columns if data in read]
        if feeding and not read.intersection(random):
            _require_same_rows(inputs, centre, feeding)
            _require_covered(inputs, feeding)
        for data in feeding:
            if len(values := data.get_value(borrow=True)):
                cells = values.reshape(len(values), -1).astype(float)
                domains[data] = tuple(cells.min(axis=0)), tuple(cells.max(axis=0))
    return domains


def _centred_inputs(order: Sequence[Apply]) -> Iterator[tuple[Variable, np.ndarray]]:
    """Yield X and its centre from each matrix of waves in √eigenvalues · (X − centre + L)."""
    for wave in (node.outputs[0] for node in order):
        if not isinstance(operation(wave), scalar.Sin | scalar.Cos) or wave.ndim != 2:
            continue
        (phase,) = wave.owner.inputs
        factors = phase.owner.inputs if isinstance(operation(phase), scalar.Mul) else []
        if not any(isinstance(operation(bare(factor)), scalar.Sqrt) for factor in factors):
            continue
        for node in reversed(list(nodes([phase]))):
            if isinstance(operation(node.outputs[0]), scalar.Sub) and node.outputs[0].ndim == 2:
                inputs, centre = node.inputs[0], bare(node.inputs[1])
                if isinstance(centre, Constant) and centre.ndim == 1:
                    yield inputs, centre.data
                break


def _require_same_rows(inputs: Variable, centre: np.ndarray, feeding: list[Variable]) -> None:
    (values,) = Interpreted([], [inputs])()
    if not len(values) or not np.allclose((values.min(axis=0) + values.max(axis=0)) / 2, centre):
        raise ModelError(
            f"pm.gp.HSGP froze its basis on other rows than {feeding[0].name!r} now holds, so the "
            "range in which it is valid is not known. Build the model again on placeholder rows "
            "that span the domain, and pass the data as history= in place of pm.set_data."
        )


def _require_covered(inputs: Variable, feeding: list[Variable]) -> None:
    """Columns within their own ranges may still give an input beyond its, as a difference does."""
    rng, tried = np.random.default_rng(0), {}
    for data in feeding:
        held = data.get_value(borrow=True)
        lower, upper = held.min(axis=0).astype(float), held.max(axis=0).astype(float)
        shares = rng.uniform(-0.2, 1.2, (_TRIED_ROWS, *held.shape[1:])).clip(0, 1)
        values = lower + shares * (upper - lower)
        values = values if held.dtype.kind == "f" else values.round()
        tried[data] = pt.constant(values.astype(held.dtype))
    own, reached = Interpreted([], [inputs, *substitute([inputs], tried)])()
    lower, upper = own.min(axis=0), own.max(axis=0)
    margin = _MARGIN * (upper - lower)
    if ((reached < lower - margin) | (reached > upper + margin)).any():
        raise ModelError(
            f"pm.gp.HSGP froze its basis on inputs from {lower} to {upper}, but other rows of "
            f"{[data.name for data in feeding]} give inputs from {np.nanmin(reached, axis=0)} to "
            f"{np.nanmax(reached, axis=0)}. Build it on placeholder rows that span those, or use "
            "pmbandit.priors.gaussian_process, which takes the domain."
        )
