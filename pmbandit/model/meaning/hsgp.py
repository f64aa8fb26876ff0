"""Find the columns on whose placeholder rows `pm.gp.HSGP` froze a basis."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from pytensor import scalar
from pytensor.graph.basic import Apply, Constant, Variable

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import Interpreted, bare, nodes, operation, reads
from pmbandit.rows.schema import Domain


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
