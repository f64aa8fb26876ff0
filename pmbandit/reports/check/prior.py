"""Test the prior against the data, by where in it the posterior lies.

If the model is right, a posterior draw is a draw from the prior. It is in conflict with the prior
if its density there is lower than nearly all such draws' (after Evans and Moshonov, 2006). So a
vague prior passes, even with the truth near its edge, as a rate of 0.1% is under Beta(1, 1).
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.model.meaning.layout import Slot
from pmbandit.posterior import Posterior
from pmbandit.reports.check.findings import Finding, Profile
from pmbandit.wording import number

_PRIOR_DRAWS, _TAIL = 1000, 0.04
"""Beyond this share of the prior's draws, a tail probability is extrapolated."""
_LEAST_PULL = 0.1
"""The sd of the log prior over the posterior is about the number of posterior sds by which the
prior moves it. Below this, the data have overruled the prior, and any conflict is harmless."""
_MOST_SHOWN = 24
_REMEDY = "Widen or move that prior, give its scale a prior of its own, or check the data's units."


class _Reference(NamedTuple):
    """Draws of the prior, by variable."""

    values: dict[str, np.ndarray]
    log_densities: dict[str, np.ndarray]


def prior_findings(model: CompiledModel, thetas: np.ndarray) -> Iterator[Finding]:
    """Yield a finding for each variable that has a proper prior from which draws can be had."""
    density = model.prior_density
    if not density.layout.slots:
        return
    values = _proper_part(model, thetas)
    log_densities = density(values)
    for slot in density.layout.slots:
        own, surprise = values[:, slot.span], -log_densities[slot.name]
        is_pulled = surprise.sum(axis=1).std() > _LEAST_PULL
        if (reference := _reference(model)) is None:
            return
        usual = -reference.log_densities[slot.name]
        p_value = _conflict(surprise, usual) if is_pulled else 1.0
        yield _finding(slot, own, reference.values[slot.name], p_value)


def _proper_part(model: CompiledModel, thetas: np.ndarray) -> np.ndarray:
    names = {slot.name for slot in model.prior_density.layout.slots}
    return np.hstack([thetas[:, slot.span] for slot in model.layout.slots if slot.name in names])


@lru_cache(maxsize=16)
def _reference(model: CompiledModel) -> _Reference | None:
    density, rng = model.prior_density, np.random.default_rng(0)
    values = density.prior.exact(_PRIOR_DRAWS, rng)[0]
    if len(values) < _PRIOR_DRAWS:
        if model.prior.improper:
            return None
        chains, _, doubt = Posterior.of(model, "auto").sample(_PRIOR_DRAWS // 4, rng)
        if doubt:
            return None
        values = chains.reshape(-1, chains.shape[-1])
    by_name = {slot.name: values[:, slot.span] for slot in density.layout.slots}
    return _Reference(by_name, density(values))


def _conflict(surprise: np.ndarray, usual: np.ndarray) -> float:
    """Test the elements together, and the worst one alone. Both arrays are by draw and element."""
    usual = usual[np.isfinite(usual).all(axis=1)]
    if len(usual) < _PRIOR_DRAWS / 2:
        return 1.0
    centre = np.median(usual, axis=0)
    summaries = (np.sum, np.max)[: usual.shape[1]]
    p_values = [
        _upper_tail(np.median(each(surprise - centre, axis=1)), each(usual - centre, axis=1))
        for each in summaries
    ]
    return len(p_values) * min(p_values)


def _upper_tail(value: float, draws: np.ndarray) -> float:
    """The tail of minus a log density is exponential or lighter for all the usual families."""
    threshold = np.quantile(draws, 1 - _TAIL)
    excesses = draws[draws > threshold] - threshold
    if value <= threshold or len(excesses) < _TAIL * len(draws) / 2:  # Ties mean a discrete prior.
        return float((1 + np.sum(draws >= value - 1e-9)) / (1 + len(draws)))
    return float(_TAIL * np.exp(-(value - threshold) / excesses.mean()))


def _finding(slot: Slot, posterior: np.ndarray, prior: np.ndarray, p_value: float) -> Finding:
    """Name the element that lies furthest from the prior's centre, for the prior's width."""
    lower, centre, upper = np.quantile(prior, [0.005, 0.5, 0.995], axis=0)
    fitted = np.median(posterior, axis=0)
    reach = np.where(fitted > centre, upper - centre, centre - lower)
    order = np.argsort(-np.abs(fitted - centre) / np.maximum(reach, 1e-300), kind="stable")
    worst, shown = order[0], np.sort(order[:_MOST_SHOWN])
    where = _element_name(slot, worst)
    symptom = (
        f"The prior of {slot.name!r} conflicts with the data: it expects {where} between "
        f"{number(lower[worst], 2)} and {number(upper[worst], 2)}, and the data have pulled it to "
        f"{number(fitted[worst])}."
    )
    if (others := np.sum((fitted < lower) | (fitted > upper)) - 1) > 0:
        symptom += f" Of its other values, {others:,} lie outside their ranges too."
    labels = [_element_name(slot, place) for place in shown]
    lines = fitted[shown], centre[shown], lower[shown], upper[shown]
    profile = Profile("", "posterior median, against the prior", labels, *lines)
    found = p_value, where, float(fitted[worst]), float(centre[worst]), symptom, _REMEDY, profile
    return Finding("prior", slot.name, *found)


def _element_name(slot: Slot, place: int) -> str:
    index = zip(np.unravel_index(place, slot.shape), slot.axes, strict=False)
    labels = [str(axis.labels[at] if axis.labels else at) for at, axis in index]
    return f"{slot.name}[{', '.join(labels)}]" if labels else slot.name
