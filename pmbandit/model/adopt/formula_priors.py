"""Carry the priors of Bambi's PyMC model over to another, with intercepts as Bambi reports them."""

from typing import Any

import numpy as np
import pymc as pm
from bambi.backend.utils import get_distribution_from_prior
from pytensor.graph.basic import Variable

from pmbandit.model.graphs.centring import Centred

_LOCATIONS = {
    "Cauchy": ("alpha", 0),
    "Laplace": ("mu", 0),
    "Logistic": ("mu", 0),
    "Normal": ("mu", 0),
    "StudentT": ("mu", 1),
}
"""The name of a prior's location, and its place among the parameters of the op."""


def carry(old: Any, rv: Variable, name: str | None = None) -> Variable:
    """Register one of `old`'s free variables in the current model, or a copy under a new name."""
    return pm.modelcontext(None).register_rv(
        rv.owner.clone().outputs[rv.index] if name else rv,
        name or rv.name,
        dims=old.named_vars_to_dims.get(rv.name),
        default_transform=old.rvs_to_transforms[rv],
        initval=old.rvs_to_initial_values[rv],
    )


def uncentred(old: Any, rv: Variable, prior: Any, shift: Variable) -> tuple[Variable, Variable]:
    """Register `rv - shift` under the name of `rv`. Return it, and the free variable behind it."""
    name, dims = rv.name, old.named_vars_to_dims.get(rv.name)
    is_plain = old.rvs_to_transforms[rv] is None and old.rvs_to_initial_values[rv] is None
    if prior.name in _LOCATIONS and prior.dist is None and is_plain:
        key, place = _LOCATIONS[prior.name]
        location = np.asarray(prior.args.get(key, 0.0), float)
        options = prior.args | {key: location - shift, "transform": Centred(location, place)}
        free = get_distribution_from_prior(prior)(name, dims=dims, **options)
        return free, free
    free = carry(old, rv, f"{name}_centered")
    return pm.Deterministic(name, free - shift, dims=dims), free
