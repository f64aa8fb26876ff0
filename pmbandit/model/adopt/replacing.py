"""Copy a model with some of its variables replaced. The copy shares the model's data."""

from collections.abc import Collection, Mapping
from typing import Any

import pymc as pm
from pytensor.graph.basic import Variable

from pmbandit.model.adopt.copying import register
from pmbandit.model.graphs.basic import substitute


def replaced(
    model: Any, replacements: Mapping[Variable, Variable], dropped: Collection[Variable] = ()
) -> tuple[Any, dict[Variable, Variable]]:
    """Return the copy, and what each of the model's variables has become.

    A free variable that is `dropped` becomes a Deterministic if it has a replacement.
    """
    old = [v for v in model.named_vars.values() if v not in dropped or v in replacements]
    new = dict(zip(old, substitute(old, replacements), strict=True))
    copy = pm.Model(check_bounds=model.check_bounds, model=None)
    for dim, coords in model.coords.items():
        copy.add_coord(dim, coords, length=model.dim_lengths[dim])
    copy.data_vars.extend(model.data_vars)
    for before, after in new.items():
        after.name, dims = before.name, model.named_vars_to_dims.get(before.name)
        if before in model.data_vars:
            copy.add_named_variable(after, dims)
        elif before in dropped and before in model.free_RVs:
            copy.deterministics.append(after)
            copy.add_named_variable(after, dims)
        else:
            register(copy, model, before, after, dims, {})
    return copy, dict(replacements) | new
