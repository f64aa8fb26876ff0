"""Play a zoo problem against its own truth."""

import numpy as np

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.rows.reader import to_frame


def a_context(problem, rng):
    if problem.contexts is None:
        return None
    row = rng.integers(len(next(iter(problem.contexts.values()))))
    return {name: values[row] for name, values in problem.contexts.items()}


def play(problem, rounds, *, sampler="auto", seed=0):
    """Return a bandit that has made and been told `rounds` decisions."""
    rng = np.random.default_rng(seed)
    model = compile_model(problem.model, problem.reward)
    truth = model.layout.pack(problem.truth)
    bandit = pb.Bandit(model, problem.actions, [], sampler=sampler, random_seed=seed)
    for _ in range(rounds):
        decision = bandit.ask(a_context(problem, rng))
        row = np.zeros((1, model.schema.width))
        for name, value in {**decision.action, **decision.context}.items():
            column = model.schema.by_name[name]
            row[0, column.span] = np.ravel(
                column.positions[value] if isinstance(value, str) else value
            )
        seen = to_frame(model.schema, model.draw_outcomes(truth, row, rng)).to_dict("records")[0]
        bandit.tell(decision, {column.name: seen[column.name] for column in model.schema.outcomes})
    return bandit
