"""The one way in which a posterior and a problem become a choice."""

from typing import NamedTuple

import numpy as np

from pmbandit.actions import Choice, Finite
from pmbandit.log.ledger import Log
from pmbandit.optimizers.scores import any_of, best_rows
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.rules.agent import Agent
from pmbandit.rules.guarded import GuardedAnswer, from_set, from_table
from pmbandit.rules.outlook import Answer, run_rule
from pmbandit.rules.turn import Batch, Turn
from pmbandit.samplers.protocol import Draw


class Selection(NamedTuple):
    """A choice, with all that is logged about it."""

    choice: Choice
    draw: Draw
    value: float
    """The choice's expected reward under that draw."""
    doubt: str | None
    propensity: float | None
    chances: np.ndarray | None
    """The propensity of every row of the table."""
    is_fallback: bool


def decide(
    agent: Agent,
    posterior: Posterior,
    problem: Problem,
    number: int,
    rng: np.random.Generator,
    *,
    log: Log | None = None,
    batch: Batch | None = None,
) -> tuple[Posterior, Selection]:
    """Make the decision that has this number, and return the next posterior with it."""
    batch = batch or Batch(range(number, number + 1))
    if problem.model.processes:
        posterior = posterior.covering([problem.scope])
    turn = Turn(posterior, number, rng, log, batch, agent.optimizer, agent.horizon, agent.memo)
    if not (agent.table_option or agent.constraints or batch.taken):
        guarded = GuardedAnswer(_unguarded(agent, turn, problem))
    elif agent.table_option or problem.actions.set.is_table:
        problem.actions.require_table(agent.table_option or "")
        guarded = from_table(agent, turn, problem)
    else:
        guarded = from_set(agent, turn, problem)

    # Even if the rule made no draw, one is logged. That keeps the sampler warm and checked.
    draw, answer = turn.draw or turn.fresh_draw(), guarded.answer
    value = answer.value if answer.theta is draw.theta else problem.value(draw.theta, answer.choice)
    if agent.constraints:
        diagnostics = {**draw.diagnostics, "meets_constraints": not guarded.is_fallback}
        draw = draw._replace(diagnostics=diagnostics)
    return turn.posterior, Selection(
        choice=answer.choice,
        draw=draw,
        value=value,
        doubt=turn.doubt,
        propensity=guarded.propensity,
        chances=guarded.chances,
        is_fallback=guarded.is_fallback,
    )


def _unguarded(agent: Agent, turn: Turn, problem: Problem) -> Answer:
    """Run the rule. A batch that shares its draws scores a table once for each draw and context."""
    table, known = problem.actions.set, turn.batch.best_rows
    if not (turn.batch.shared and agent.is_thompson and isinstance(table, Finite)):
        return run_rule(agent.rule, turn, problem)
    draw = turn.fresh_draw()
    key = id(problem), id(draw)
    if key not in known:
        known[key] = best_rows(problem.objective(draw.theta), table.columns)
    positions, value = known[key]
    choice = table.row(any_of(positions, turn.rng))
    return Answer(choice, is_maximum=True, theta=draw.theta, value=value)
