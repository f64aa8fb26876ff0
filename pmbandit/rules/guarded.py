"""Put a problem to a rule within constraints, caution and floors, and find each action's chance."""

from itertools import repeat
from typing import NamedTuple, cast

import numpy as np

from pmbandit.actions import Choice, Finite
from pmbandit.actions.values import read_only
from pmbandit.errors import ConstraintWarning, warn
from pmbandit.problem import Problem
from pmbandit.rules.agent import Agent
from pmbandit.rules.outlook import Answer, ShippedRule, run_rule
from pmbandit.rules.safety.caution import lower_bounds
from pmbandit.rules.safety.fallback import is_safest, named_fallback, no_decision, warn_of_fallback
from pmbandit.rules.safety.first_batch import Design
from pmbandit.rules.safety.floor import floors_of
from pmbandit.rules.safety.limits import Limits
from pmbandit.rules.safety.screen import Screen, narrowed
from pmbandit.rules.turn import Preparation, Turn
from pmbandit.samplers.pool import Pool

_MOST_PREPARATIONS = 2000
"""How many contexts of a batch have their preparations kept."""
_FEW_REPEATS = 20
"""A shipped rule that has run this often without using `rng` always chooses alike."""


class GuardedAnswer(NamedTuple):
    answer: Answer
    is_fallback: bool = False
    propensity: float | None = None
    chances: np.ndarray | None = None
    """The propensity of every row of the table."""


def from_set(agent: Agent, turn: Turn, problem: Problem) -> GuardedAnswer:
    """Choose from a set that is not a table. The outlook's own searches keep to the limits."""
    limits = _limits(agent, turn, problem)
    if any(constraint.is_drawn for constraint in agent.constraints):
        limits = limits._replace(theta=turn.hold())
    if spread := _spread(agent, turn, problem, limits):
        return GuardedAnswer(Answer(spread))
    answer = run_rule(agent.rule, turn, problem, limits)
    if limits.allows(answer.choice):
        return GuardedAnswer(answer)
    if not answer.is_maximum:
        reward = problem.objective(turn.next_theta())
        answer = Answer(limits.best(reward, turn.rng, agent.optimizer))
    if limits.allows(answer.choice):
        warn(
            "The rule chose an action that is not allowed, so the best allowed one under a draw "
            "was taken. Let the rule choose through outlook.maximize or outlook.forecast.",
            ConstraintWarning,
        )
        return GuardedAnswer(answer)
    if not is_safest(agent.fallback):  # The search has ended at the safest.
        named = named_fallback(agent.fallback, problem.actions)
        if named is None:
            raise no_decision(agent.constraints, agent.fallback)
        answer = Answer(named)
    warn_of_fallback(agent.constraints, agent.fallback)
    return GuardedAnswer(answer, is_fallback=True)


def _spread(agent: Agent, turn: Turn, problem: Problem, limits: Limits) -> Choice | None:
    """Return the next action of a distinct batch that has no outcomes to go by, if this is one."""
    batch = turn.batch
    if not batch.taken or len(turn.posterior.rows.table) or not isinstance(agent.rule, ShippedRule):
        return None
    batch.design = batch.design or Design(problem.actions, turn.rng)
    return batch.design.next(batch.taken, limits.shortfalls(batch.design.candidates) == 0)


def from_table(agent: Agent, turn: Turn, problem: Problem) -> GuardedAnswer:
    """Choose among the rows of a table that the guardrails allow."""
    preparation = _prepared(agent, turn, problem)
    thetas = turn.hold()[None] if preparation.screen.drawn else np.empty((1, 0))
    masks, is_fallback = preparation.screen.masks(thetas)
    is_allowed = masks[0]
    if not is_allowed.any():
        raise no_decision(agent.constraints, agent.fallback)
    answer, position = _run_among(agent, turn, problem, is_allowed)
    if is_fallback[0]:
        warn_of_fallback(agent.constraints, agent.fallback)

    floors = preparation.floors * is_allowed
    chances = None
    if preparation.counts is not None:
        chances = _chances(agent, turn, problem, is_allowed, position, floors, preparation.counts)
    if floors.any() and (coin := turn.rng.random()) < floors.sum():
        floored = np.flatnonzero(floors)
        position = int(floored[floors[floored].cumsum()[:-1].searchsorted(coin)])
    if position != answer.choice.index or not is_allowed.all():
        answer = Answer(cast(Finite, problem.actions.set).row(position))
    propensity = None
    if chances is not None:
        is_same_action = problem.actions.firsts == problem.actions.firsts[position]
        propensity = min(float(chances[is_same_action].sum()), 1.0)
    return GuardedAnswer(answer, bool(is_fallback[0]), propensity, chances)


def _chances(
    agent: Agent,
    turn: Turn,
    problem: Problem,
    is_allowed: np.ndarray,
    position: int,
    floors: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Add the decision's own run, which chose `position`, to the counts of the further runs.

    That makes it one of many, from which it was picked at random.
    """
    if agent.is_thompson and turn.batch.shared:  # Its own draw is among the others already.
        return counts
    if agent.is_thompson and turn.draw:
        own = _thompson_counts(problem, turn.draw.theta[None], is_allowed[None], floors)
    else:
        own = np.bincount([position], minlength=len(is_allowed)) * (1 - floors.sum()) + floors
    return read_only((counts + own) / (counts + own).sum())


def _limits(agent: Agent, turn: Turn, problem: Problem) -> Limits:
    thetas = np.empty((0, 0))
    if agent.constraints:
        draws = max(constraint.draws for constraint in agent.constraints)
        pool = turn.pool(draws)
        thetas = pool.thetas[pool.picks(draws, None)]
    return Limits(problem, agent.constraints, thetas, taken=turn.batch.taken)


def _prepared(agent: Agent, turn: Turn, problem: Problem) -> Preparation:
    """Return this context's preparation, which an earlier decision of the batch may have made."""
    batch = turn.batch
    needs = [0 if batch.shared else agent.repeats, agent.caution.draws if agent.caution else 0]
    draws = max(needs + [constraint.draws for constraint in agent.constraints])
    pool = turn.pool(draws) if draws else None
    key = pool and pool.born, problem.row.tobytes(), batch.taken and len(batch.taken.rows)
    preparation = batch.preparations.get(key) or _screened(agent, turn, problem, pool)
    if agent.repeats and preparation.counts is None:
        counts = _further_runs(agent, turn, problem, preparation, pool)
        preparation = preparation._replace(counts=counts)
    if len(batch.preparations) < _MOST_PREPARATIONS:
        is_reusable = not turn.has_read_round
        batch.preparations[key] = preparation if is_reusable else preparation._replace(counts=None)
    return preparation


def _screened(agent: Agent, turn: Turn, problem: Problem, pool: Pool | None) -> Preparation:
    bounds, slack = None, 0.0
    if (caution := agent.caution) and pool:
        rewards = problem.picked_rewards(pool.thetas, pool.picks(caution.draws, None))
        bounds, slack = lower_bounds(caution, rewards), caution.slack
    screen = Screen(_limits(agent, turn, problem), bounds, slack, agent.fallback)
    floors = np.zeros(1) if agent.floor is None else floors_of(agent.floor, problem.actions)
    return Preparation(screen, floors, counts=None)


def _further_runs(
    agent: Agent, turn: Turn, problem: Problem, preparation: Preparation, pool: Pool | None
) -> np.ndarray:
    """Count the rule's choices under pooled draws. For shared draws, the counts add up to 1."""
    shared = turn.batch.shared
    if shared is None:
        assert pool is not None
        thetas = pool.thetas[pool.picks(agent.repeats, turn.rng)]
    elif agent.is_thompson:
        thetas = shared.thetas
    else:
        thetas = turn.rng.choice(shared.thetas, agent.repeats)
    if not agent.is_thompson:
        return _rule_counts(agent, turn, problem, thetas, preparation)
    masks, _ = preparation.screen.masks(thetas)
    counts = _thompson_counts(problem, thetas, masks, preparation.floors)
    return read_only(counts / counts.sum()) if shared and counts.any() else counts


def _run_among(
    agent: Agent, turn: Turn, problem: Problem, is_allowed: np.ndarray
) -> tuple[Answer, int]:
    """Return the rule's choice among some actions, and its position in the whole table."""
    answer = run_rule(agent.rule, turn, narrowed(problem, is_allowed))
    return answer, np.flatnonzero(is_allowed).item(cast(int, answer.choice.index))


def _thompson_counts(
    problem: Problem, thetas: np.ndarray, masks: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """Sum each action's chance under Thompson sampling over some θ."""
    if masks.all() and not floors.any():
        return problem.wins(thetas)
    floors = floors * masks
    rest = np.maximum(1 - floors.sum(axis=1, keepdims=True), 0)
    wins = problem.wins(thetas, shares=np.where(masks, rest, -1))
    return wins + len(thetas) * floors.mean(axis=0)


def _rule_counts(
    agent: Agent, turn: Turn, problem: Problem, thetas: np.ndarray, preparation: Preparation
) -> np.ndarray:
    """Run the rule as often as there are θ, which stand in for its fresh draws."""
    masks, _ = preparation.screen.masks(thetas)
    distinct_masks, mask_numbers = np.unique(masks, axis=0, return_inverse=True)
    mask_numbers = np.broadcast_to(mask_numbers.ravel(), len(thetas))
    counts = np.zeros(problem.actions.count)
    turn.stand_ins = (thetas[turn.rng.integers(len(thetas))] for _ in repeat(None))
    for number, is_allowed in enumerate(distinct_masks):
        if not is_allowed.any():  # Under these draws there would have been no decision.
            continue
        group = thetas[mask_numbers == number]
        chosen = _choices(agent, turn, problem, is_allowed, group, preparation.screen)
        shares = np.bincount(chosen, minlength=len(counts)) / len(chosen)
        floors = preparation.floors * is_allowed
        counts += len(group) * (floors + max(1 - floors.sum(), 0) * shares)
    turn.stand_ins = turn.held = None
    return counts


def _choices(
    agent: Agent,
    turn: Turn,
    problem: Problem,
    is_allowed: np.ndarray,
    thetas: np.ndarray,
    screen: Screen,
) -> list[int]:
    """Run the rule once for each θ, or until it is seen to use no randomness."""
    chosen: list[int] = []
    for theta in thetas:
        turn.held = theta if screen.drawn else None
        chosen.append(_run_among(agent, turn, problem, is_allowed)[1])
        if len(chosen) == 1:  # That run may have renewed the pool, which uses the generator.
            state = repr(turn.rng.bit_generator.state)
        elif len(chosen) == _FEW_REPEATS and isinstance(agent.rule, ShippedRule):
            has_used_theta = bool(screen.drawn) and turn.held is None
            if not has_used_theta and state == repr(turn.rng.bit_generator.state):
                break
    return chosen
