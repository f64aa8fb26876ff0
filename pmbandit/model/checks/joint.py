"""Refuse a distribution that is over all the rows at once."""

from typing import Any

from pmbandit.errors import ModelError
from pmbandit.model.graphs.axes import follow
from pmbandit.model.graphs.basic import nodes

WALK = (
    "{name!r} is a walk along the rows, or otherwise joins them, so a new row has no value of it. "
    "Put it on a fixed grid of days, long enough for the whole experiment, and index it by a "
    "column, as in walk[day]."
)


def check_joint(model: Any) -> None:
    for rv in model.observed_RVs:
        if 0 < rv.ndim == getattr(rv.owner.op, "ndim_supp", 0):
            raise ModelError(
                f"{rv.name!r} is one joint distribution over all the rows, as a time series is. "
                "Observe a pm.Normal for each row, with lags that are columns. A Gaussian process "
                "may be gp.Marginal, gp.Latent or gp.HSGP, on inputs that are columns."
            )
    order = list(nodes(model.observed_RVs))
    for rv in model.free_RVs:
        for axis in range(rv.ndim - (getattr(rv.owner.op, "ndim_supp", 0) or 0), rv.ndim):
            flow = follow(rv, axis, order)
            if rv.type.shape[axis] != 1 and any((o, 0) in flow.sure for o in model.observed_RVs):
                raise ModelError(WALK.format(name=rv.name))
