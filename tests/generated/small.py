"""Compose a model of at most three parameters, and a history for it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pymc as pm

from tests.generated import histories, priors
from tests.generated.case import Case
from tests.generated.chance import log_uniform, pick, unit
from tests.generated.likelihood import Likelihood
from tests.generated.outcomes import choose_likelihood
from tests.generated.predictors import Predictor, choose_predictor
from tests.generated.priors import Prior, Slot, choose_prior
from tests.generated.quadrature import GREAT_EFFORTS, integrate

MOST_PARAMETERS = 3


@dataclass(frozen=True)
class Recipe:
    """A model and its rows, from which both the PyMC model and the oracle's density are made."""

    priors: dict[str, Prior]
    predictor: Predictor
    likelihood: Likelihood
    story: str
    truths: list[dict[str, float]]
    offer: np.ndarray
    x: np.ndarray
    y: np.ndarray

    def build(self):
        with pm.Model() as model:
            x, y = pm.Data("x", self.x[:0]), pm.Data("y", self.y[:0])
            theta = {}
            for name, prior in self.priors.items():
                theta[name] = prior.declare(name, theta)
            f = pm.Deterministic("f", self.predictor.symbolic(theta, x))
            self.likelihood.declare(f, _extra(self.likelihood, theta), y)
        return model

    @cached_property
    def rows(self):
        return histories.weighted(self.x, self.y, self.likelihood.pool)

    def log_density(self, theta):
        """Return the log posterior, up to a constant, where each parameter is a vector."""
        log_prior = sum(p.log_density(theta[name], theta) for name, p in self.priors.items())
        columns = {name: values[:, None] for name, values in theta.items()}
        f = self.predictor.numeric(columns, self.rows.x)
        terms = self.likelihood.log_density(f, _extra(self.likelihood, columns), self.rows.y)
        return log_prior + terms @ self.rows.weights

    def quantities(self, theta):
        """Add the reward of one action, which shows faults that no single parameter does."""
        if len(self.predictor.slots) == 1 or self.predictor.formula is None:
            return dict(theta)
        return {**theta, "f": self.predictor.numeric(theta, self.offer[-1])}

    def lines(self):
        extra = self.likelihood.extra
        is_fixed = extra is not None and extra.name not in self.priors
        return [
            f"y ~ {self.likelihood.text}" + (f", {extra.name}={extra.scale:g}" if is_fixed else ""),
            f"f = {self.predictor.text}",
            *(f"{name} ~ {prior.text}" for name, prior in self.priors.items()),
            f"{len(self.x)} rows, {self.story}",
        ]


def _extra(likelihood, theta):
    return likelihood.extra and theta.get(likelihood.extra.name, likelihood.extra.scale)


def small_case(key, rng):
    recipe = compose(rng)
    axes = {name: prior.axis for name, prior in recipe.priors.items()}
    solve = partial(integrate, recipe.log_density, axes, recipe.quantities, recipe.truths, rng)
    oracle = solve()
    with np.printoptions(precision=4, threshold=40, edgeitems=5, linewidth=100):
        details = [f"truth: {_show(truth)}" for truth in recipe.truths]
        details += [f"x: {recipe.x}", f"y: {recipe.y}", str(oracle)]
    return Case(
        key=key,
        summary="; ".join(recipe.lines()),
        description="\n".join(recipe.lines() + details),
        build=recipe.build,
        size=len(axes),
        actions={"x": recipe.offer},
        history={"x": recipe.x, "y": recipe.y},
        oracle=oracle,
        finer_oracle=partial(solve, GREAT_EFFORTS),
    )


def _show(theta):
    return ", ".join(f"{name}={value:.4g}" for name, value in theta.items())


def compose(rng):
    likelihood = choose_likelihood(rng)
    while True:
        recipe = _attempt(likelihood, rng)
        if recipe is not None:
            return recipe


def _attempt(likelihood, rng):
    """Return a recipe, or None if its truth gives outcomes that no user would meet."""
    is_unknown = likelihood.extra and likelihood.may_be_unknown and rng.random() < 0.5
    extras = [likelihood.extra] if is_unknown else []
    x_scale, most = unit(rng), MOST_PARAMETERS - len(extras)
    predictor = choose_predictor(likelihood.kind, x_scale, likelihood.scale, most, rng)
    slots, length = predictor.slots + extras, histories.choose_length(rng)
    story = pick(rng, histories.STORIES) if length else "plain"
    chosen = _choose_priors(slots, predictor, likelihood, story, rng)
    truths = _choose_truths(slots, chosen, story, likelihood, rng)
    offer, x = histories.choose_column(predictor, x_scale, length, rng)
    is_second = histories.second_world(story, length, rng)
    f = np.where(is_second, predictor.numeric(truths[-1], x), predictor.numeric(truths[0], x))
    if np.any(np.abs(f) > likelihood.largest):
        return None
    extra = _extra(likelihood, truths[0])
    if story == "outliers" and extra and likelihood.extra.name == "sigma":
        extra = np.where(is_second, 20 * extra, extra)
    y = likelihood.simulate(f, extra, rng).astype(int if likelihood.is_discrete else float)
    if not np.isfinite(y).all():
        return None
    if likelihood.pool is None:
        y = histories.coarsened(x, y, histories.DISTINCT_ROWS[len(chosen)])
    return Recipe(chosen, predictor, likelihood, story, truths, offer, x, y)


def _choose_priors(slots, predictor, likelihood, story, rng):
    # A wave under a very wide prior has more modes than quadrature can count.
    is_periodic = predictor.is_periodic or likelihood.is_periodic
    barred = priors.HEAVY_TAILED if is_periodic else set()
    barred = barred | (priors.BOUNDED_ABOVE if likelihood.has_wall else set())
    vagueness = {1: 5, 3: 3} if is_periodic else {1: 5, 3: 3, 10: 2, 100: 0.5}
    mistaken = slots[rng.integers(len(slots))] if story == "conflict" else None
    chosen = {}
    for slot in slots:
        width = log_uniform(rng, 0.03, 0.25) if slot is mistaken else pick(rng, vagueness)
        chosen[slot.name] = choose_prior(slot, width, barred, rng)
    members = [slot for slot in predictor.slots if slot.kind == "real"]
    chance = 0.5 if predictor.formula is None else 0.12
    if members and len(slots) < MOST_PARAMETERS and not is_periodic and rng.random() < chance:
        return _with_hierarchy(chosen, members, rng)
    return chosen


def _with_hierarchy(chosen, members, rng):
    scale, parents = members[-1].scale, {}
    if len(chosen) + 2 <= MOST_PARAMETERS and rng.random() < 0.5:
        parents["mu"] = choose_prior(Slot("mu", "real", scale), 1, (), rng)
    parents["tau"] = choose_prior(Slot("tau", "positive", scale), pick(rng, {1: 2, 3: 1}), (), rng)
    member = priors.centred(scale, "mu" if "mu" in parents else None)
    return parents | chosen | {slot.name: member for slot in members if slot.scale == scale}


def _choose_truths(slots, chosen, story, likelihood, rng):
    """Return the parameters behind the rows: two sets, if the story has a second world."""
    count = 1 if story in ("plain", "conflict") else 2
    truths = [{slot.name: slot.typical(rng) for slot in slots} for _ in range(count)]
    if likelihood.extra and likelihood.extra.name in chosen:
        truths[-1][likelihood.extra.name] = truths[0][likelihood.extra.name]
    scale = max(slot.scale for slot in slots)
    parents = {name: value for name, value in {"mu": 0.0, "tau": scale}.items() if name in chosen}
    return [parents | truth for truth in truths]
