"""Put a problem to a rule within constraints, caution and floors, and find each action's chance."""

from itertools import repeat
from typing import Any

import numpy as np

from pmbandit.actions import Choice
from pmbandit.actions.values import read_only
from pmbandit.errors import ConstraintWarning, warn
from pmbandit.problem import Problem
from pmbandit.rules.outlook import Outlook, ShippedRule
from pmbandit.rules.safety.caution import lower_bounds
from pmbandit.rules.safety.fallback import is_safest, named_fallback, no_decision, warn_of_fallback
from pmbandit.rules.safety.floor import floors_of
from pmbandit.rules.safety.limits import Limits
from pmbandit.rules.safety.screen import Screen, narrowed

Agent = Any
"""Its module imports this one."""

_MOST_SHARED = 2000
"""How many contexts of a batch have their preparations kept."""
_FEW_REPEATS = 20
"""A shipped rule that has run this often without using `rng` always chooses alike."""


def from_set(agent: Agent, outlook: Outlook) -> Choice:
    """Choose from a set that is not a table. The outlook's own searches keep to the limits."""
    limits = _limits(agent, outlook)
    if any(constraint.is_drawn for constraint in agent.constraints):
        limits = limits._replace(theta=outlook._hold())
    outlook._limits = limits
    choice = outlook._choice()
    if limits.allows(choice):
        return choice
    if choice is not outlook._found[1]:
        choice = limits.best(outlook.draw(), outlook._rng, agent.optimizer)
    if limits.allows(choice):
        warn(
            "The rule chose an action that is not allowed, so the best allowed one under a draw "
            "was taken. Let the rule choose through outlook.maximize or outlook.forecast.",
            ConstraintWarning,
        )
        return choice
    if not is_safest(agent.fallback):  # The search has ended at the safest.
        named = named_fallback(agent.fallback, limits.problem.actions)
        if named is None:
            raise no_decision(agent.constraints, agent.fallback)
        choice = named
    _note_fallback(agent, outlook)
    return choice


def from_table(agent: Agent, outlook: Outlook) -> tuple[Choice, float | None, np.ndarray | None]:
    """Choose from a table. Return the propensity and every row's chance too, if they are wanted."""
    problem, rng = outlook._problem, outlook._rng
    screen, floors, others = _prepared(agent, outlook)
    theta = outlook._hold() if screen.drawn else None
    (mask,), (is_empty,) = screen.masks(np.atleast_2d(theta))
    if not mask.any():
        raise no_decision(agent.constraints, agent.fallback)
    choice, position = _run(outlook, problem, mask)
    if is_empty:
        _note_fallback(agent, outlook)

    floors, chances = floors * mask, None
    if agent.is_plain and outlook._batch.shared:  # Its own draw is among the others.
        chances = others
    elif others is not None:
        # Counting this run too makes it one of many, from which it was picked at random.
        own = np.bincount([position], minlength=len(mask)) * (1 - floors.sum()) + floors
        if agent.is_plain:
            own = _shares(problem, outlook._draw.theta[None], mask[None], floors)  # type: ignore[union-attr]
        chances = read_only((others + own) / (others + own).sum())
    if floors.any() and (coin := rng.random()) < floors.sum():
        position = int(np.flatnonzero(floors)[floors[floors > 0].cumsum()[:-1].searchsorted(coin)])
    if position != choice.index or not mask.all():
        choice = problem.actions.set.row(position)  # type: ignore[attr-defined]
    if chances is None:
        return choice, None, None
    firsts = problem.actions.firsts
    return choice, min(float(chances[firsts == firsts[position]].sum()), 1.0), chances


def _note_fallback(agent: Agent, outlook: Outlook) -> None:
    outlook._is_safe = False
    warn_of_fallback(agent.constraints, agent.fallback)


def _limits(agent: Agent, outlook: Outlook) -> Limits:
    thetas = np.empty((0, 0))
    if agent.constraints:
        draws = max(constraint.draws for constraint in agent.constraints)
        pool = outlook._pool(draws)
        thetas = pool.thetas[pool.picks(draws, None)]
    return Limits(outlook._problem, agent.constraints, thetas, None, outlook._batch.taken)


def _prepared(agent: Agent, outlook: Outlook) -> tuple[Screen, np.ndarray, np.ndarray | None]:
    """Return what equal contexts of a batch share, with the choices of many other runs."""
    problem, batch, caution = outlook._problem, outlook._batch, agent.caution
    draws = max(
        [
            0 if batch.shared else agent.repeats,
            caution.draws if caution else 0,
            *(c.draws for c in agent.constraints),
        ]
    )
    pool: Any = draws and outlook._pool(draws)
    key = pool and pool.born, problem.row.tobytes(), batch.taken and len(batch.taken.rows)
    screen, floors, others = batch.prepared.get(key, (None, None, None))
    if screen is None:
        bounds = caution and lower_bounds(
            caution, problem.picked_rewards(pool.thetas, pool.picks(caution.draws, None))
        )
        screen = Screen(_limits(agent, outlook), bounds, caution and caution.slack, agent.fallback)
        has_floor = agent.floor is not None
        floors = floors_of(agent.floor, problem.actions) if has_floor else np.zeros(1)
    if agent.repeats and others is None:
        if batch.shared:
            thetas = batch.shared.thetas
            thetas = thetas if agent.is_plain else outlook._rng.choice(thetas, agent.repeats)
        else:
            thetas = pool.thetas[pool.picks(agent.repeats, outlook._rng)]
        if agent.is_plain:
            others = _shares(problem, thetas, screen.masks(thetas)[0], floors)
            others = read_only(others / others.sum()) if batch.shared and others.any() else others
        else:
            others = _counts(agent, outlook, thetas, screen, floors)
    if len(batch.prepared) < _MOST_SHARED:
        batch.prepared[key] = screen, floors, None if outlook._has_told_round else others
    return screen, floors, others


def _run(outlook: Outlook, problem: Problem, mask: np.ndarray) -> tuple[Choice, int]:
    """Return the rule's choice among some actions, and its position in the whole table."""
    outlook._problem = part = narrowed(problem, mask)
    outlook.actions = part.actions.set
    choice = outlook._choice()
    outlook._problem = problem
    return choice, np.flatnonzero(mask).item(choice.index)  # type: ignore[arg-type]


def _shares(problem: Problem, thetas: np.ndarray, masks: np.ndarray, floors: Any) -> np.ndarray:
    """Sum each action's chance under Thompson sampling over some θ."""
    if masks.all() and not floors.any():
        return problem.wins(thetas)
    floors = floors * masks
    rest = np.maximum(1 - floors.sum(axis=1, keepdims=True), 0)
    wins = problem.wins(thetas, shares=np.where(masks, rest, -1))
    return wins + len(thetas) * floors.mean(axis=0)


def _counts(
    agent: Agent, outlook: Outlook, thetas: np.ndarray, screen: Screen, floors: np.ndarray
) -> np.ndarray:
    """Run the rule as often as there are θ, which stand in for its fresh draws."""
    problem, rng, masks = outlook._problem, outlook._rng, screen.masks(thetas)[0]
    kinds, kind = np.unique(masks, axis=0, return_inverse=True)
    counts, kind = np.zeros(problem.actions.count), np.broadcast_to(kind.ravel(), len(thetas))
    outlook._stand_ins = (thetas[rng.integers(len(thetas))] for _ in repeat(None))
    for number, mask in enumerate(kinds):
        if not mask.any():  # Under these draws there would have been no decision.
            continue
        own, chosen = thetas[kind == number], []
        for theta in own:
            outlook._held = theta if screen.drawn else None
            chosen.append(_run(outlook, problem, mask)[1])
            has_drawn = bool(screen.drawn) and outlook._held is None
            if len(chosen) == 1:  # That run may have renewed the pool.
                state = repr(rng.bit_generator.state)
            is_due = len(chosen) == _FEW_REPEATS and isinstance(agent.rule, ShippedRule)
            if is_due and not has_drawn and state == repr(rng.bit_generator.state):
                break
        shares = np.bincount(chosen, minlength=len(counts)) / len(chosen)
        counts += len(own) * (floors * mask + max(1 - (floors * mask).sum(), 0) * shares)
    outlook._stand_ins = outlook._held = None
    return counts
