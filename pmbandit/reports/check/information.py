"""Notice rows that are equally likely whatever the reward's parameters are.

A duel of an item with itself is such a row. A rule that keeps choosing those learns nothing, and
no test of the fit could show it.
"""

from collections.abc import Iterator

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.model.graphs.basic import reads
from pmbandit.reports.check.findings import Finding, Profile
from pmbandit.rows.table import Table
from pmbandit.samplers.initial import scattered
from pmbandit.samplers.target import Target

_FEWEST_ROWS = 20
_PRIOR_DRAWS = (4, 400)
"""A few draws of the prior clear nearly every model. More are tried before a fault is named."""
_EQUAL = 1e-9
_REMEDY = (
    "The rule keeps choosing actions whose outcomes teach nothing. Leave those out of the action "
    "set, or use a rule that explores otherwise: the cookbook has one for duels."
)


def information_findings(
    model: CompiledModel, table: Table, rng: np.random.Generator
) -> Iterator[Finding]:
    """Yield a finding if the rows say nothing of the variables that the reward reads."""
    is_continuous = model.layout.continuous_size == model.layout.size
    row_count = min(weights.sum() for weights, *_ in table.used()[:-1])
    if model.parameters.per_row or model.processes or not is_continuous or row_count < _FEWEST_ROWS:
        return
    terms = [term.log_density for members in model.terms.values() for term in members]
    shared = {variable.name for variable in reads([model.reward.expression]) & reads(terms)}
    slots = [slot for slot in model.parameters.position_layout.slots if slot.name in shared]
    if not slots:
        return
    for count in _PRIOR_DRAWS:
        draws = scattered(model, count, rng)
        positions = np.tile(draws[0], (count, 1))
        for slot in slots:
            positions[:, slot.span] = draws[:, slot.span]
        log_likelihoods = Target(model, table).log_likelihoods(positions)
        if not np.isfinite(log_likelihoods).all() or np.ptp(log_likelihoods) > _EQUAL:
            return
    names = [slot.name for slot in slots]
    symptom = (
        f"The rows cannot inform θ: they are equally likely for every value of {names}, so the "
        "posterior of those is still their prior."
    )
    unknown, quantity = np.full(len(names), np.nan), "range of the log likelihood over the prior"
    profile = Profile("variable", quantity, names, np.zeros(len(names)), unknown, unknown, unknown)
    yield Finding(
        "information", names[0], 0.0, "all rows", np.nan, np.nan, symptom, _REMEDY, profile
    )
