"""Run every test of a model against its rows, at one joint level."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pmbandit.log.archive import action_cells
from pmbandit.posterior import Posterior
from pmbandit.reports.check import groupings, residuals
from pmbandit.reports.check.effort import Effort
from pmbandit.reports.check.findings import SHARES, Check, Finding
from pmbandit.reports.check.fit import fit_findings
from pmbandit.reports.check.information import information_findings
from pmbandit.reports.check.prior import prior_findings
from pmbandit.reports.check.shape import shape_findings
from pmbandit.reports.check.steadiness import Steadiness
from pmbandit.reports.chronology import Chronology
from pmbandit.reports.experiment import Experiment
from pmbandit.samplers.processes.chain import ProcessChain
from pmbandit.samplers.refit import Refit


def checked(experiment: Experiment, effort: Effort) -> Check:
    """Test the model against the rows that count."""
    posterior, chronology, rng = experiment.state.posterior, experiment.chronology, experiment.rng
    if not len(chronology.rows):
        return Check(0, (), (), {})
    model, thetas = posterior.model, _few_draws(posterior, effort.draws, rng)
    if (count := len(chronology.rows)) > effort.rows:
        chronology = chronology.taken(rng.random(count) < effort.rows / count)
    is_action = _action_cells(experiment)
    findings, trends = [*prior_findings(model, thetas)], {}
    outcomes = [*residuals.residuals_of(model, chronology, thetas, effort.values, rng)]
    for each in outcomes:
        rows = each.chronology.rows
        actions = groupings.by_action(model.schema, rows, is_action)
        findings += shape_findings(each)
        findings += fit_findings(
            each, groupings.groupings_of(model.schema, rows, is_action, actions)
        )
        trends[each.name] = 0.0
        if not chronology.came_sorted.all():
            steadiness = Steadiness(each)
            findings += steadiness.findings(actions)
            trends[each.name] = steadiness.trend
    if posterior.span is not None:
        findings = [_under_drift(each) for each in findings]
    untested = _untested(posterior, chronology, findings, outcomes)
    certain = information_findings(model, posterior.rows.table, rng)  # They need no adjusting.
    return Check(len(chronology.rows), untested, (*certain, *_adjusted(findings)), trends)


def _action_cells(experiment: Experiment) -> np.ndarray:
    """Say which cells of a row the usual actions, or the latest decision's, fill."""
    log, usual = experiment.state.log, experiment.problems.default
    names = usual.set.names if usual else ()
    if log.decisions:
        names = (*names, *log.decision(log.decisions - 1).actions.names)
    return action_cells(experiment.model.schema, names)


def _few_draws(posterior: Posterior, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw from a copy of the sampler. Its doubts are for the calls that use draws to report."""
    table, state = posterior.rows.table, posterior.state
    if isinstance(state, ProcessChain):
        state = state.covering(None)  # The history's own rows are all that is tested.
    if state is None or isinstance(posterior.plan.sampler, Refit):  # Each draw would be a new fit.
        chains = posterior.sample(count, rng).theta
        return chains[:, ::4].swapaxes(0, 1).reshape(-1, chains.shape[-1])
    thetas = []
    for _ in range(count):
        state, draw = state.draw(table, rng)
        thetas.append(draw.theta)
    return posterior.model.layout.stacked(thetas)


def _under_drift(finding: Finding) -> Finding:
    """A bandit that forgets old rows lags behind a change, whatever its model's form."""
    if finding.test not in ("level", "action", "trend", "period", "changed action"):
        return finding
    remedy = "If the world changed, wait for old rows to fade, or shorten the window or half-life."
    return replace(finding, remedy=remedy)


def _adjusted(findings: list[Finding]) -> tuple[Finding, ...]:
    """Scale each p-value by its share of the chance of a false alarm, as Bonferroni does."""
    counts, order = Counter(each.test for each in findings), [*SHARES]
    total = sum(SHARES[test] for test in counts)
    return tuple(
        replace(
            each, p_value=min(each.p_value * counts[each.test] * total / SHARES[each.test], 1.0)
        )
        for each in sorted(findings, key=lambda each: order.index(each.test))
    )


def _untested(
    posterior: Posterior,
    chronology: Chronology,
    findings: list[Finding],
    outcomes: list[residuals.Residuals],
) -> tuple[str, ...]:
    model, gaps = posterior.model, []
    tested = {each.subject for each in findings if each.test == "prior"}
    if names := [slot.name for slot in model.layout.fixed_slots if slot.name not in tested]:
        gaps.append(f"the priors of {names}, from which no draws can be had.")
    if names := [process.name for process in model.processes]:
        gaps.append(f"the kernels of {names}, except through the outcomes' residuals.")
    simulated = {each.outcome for each in outcomes if not np.isnan(each.expected).all()}
    for outcome in model.schema.outcomes:
        if not outcome.is_in(chronology.rows).any():
            gaps.append(f"{outcome.name!r}, which no row has yet.")
        elif outcome not in simulated:
            gaps.append(f"the spread and tails of {outcome.name!r}, which cannot be simulated.")
        elif outcome.width > residuals.MOST_CELLS:
            gaps.append(f"the cells of {outcome.name!r} after the first {residuals.MOST_CELLS}.")
    if np.sum(~model.schema.is_outcome) > groupings.MOST_CELLS:
        gaps.append(f"the fit along the inputs after the first {groupings.MOST_CELLS}.")
    if chronology.came_sorted.any():
        gaps.append("change over time within rows that were given sorted by their outcomes.")
    return tuple(gaps)
