"""Other readings of a log whose outcomes have not all come, or have come too late to count."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pmbandit.actions.covering import Scope
from pmbandit.errors import PMBanditError, SamplerWarning
from pmbandit.log.archive import NONE
from pmbandit.log.deadline import Wait, statuses, suspicion
from pmbandit.posterior import Posterior
from pmbandit.reports.chronology import Chronology
from pmbandit.reports.experiment import Experiment
from pmbandit.reports.verdict.evidence import Evidence
from pmbandit.reports.verdict.payoffs import payoffs_of
from pmbandit.wording import duration

_FEWEST, _LEAST_SHARE = 3, 0.05
"""Late outcomes matter from this number and this share of one action's events."""
_LEAST_PENDING_SHARE = 0.002
_DRAWS = 500


@dataclass(frozen=True, eq=False)
class Reading:
    """The same log under other deadlines, which a conclusion must survive."""

    experiment: Experiment
    waits: tuple[Wait, ...]
    cause: str
    """A sentence on why the log may mislead."""
    subject: str
    """The outcomes that this reading adds, as the subject of a sentence."""
    remedy: str
    is_about_zeros: bool = False
    is_evident: bool = False
    """Whether the log is plainly biased as it stands, whatever this reading shows."""
    _drawn: list[np.ndarray | None] = field(default_factory=list)
    """The draws on this reading's rows, once they have been made."""

    def warning(self, verb: str) -> str:
        return f"{self.cause} {self.subject} {verb} the order of the actions. {self.remedy}"

    def evidence(self, original: Evidence) -> Evidence | None:
        """Return the contest on this reading's rows, or None if the model can make none of them."""
        problem, contexts = original.contest.report.problem, original.contest.averages.contexts
        if not self._drawn:
            self._drawn.append(self._thetas(Scope(original.contest.offered, contexts)))
        if (thetas := self._drawn[0]) is None:
            return None
        payoffs = payoffs_of(problem.model, problem.reward, self._chronology, thetas)
        contest = original.contest.under(thetas)
        return replace(original, contest=contest, chronology=self._chronology, payoffs=payoffs)

    @cached_property
    def _chronology(self) -> Chronology:
        counting = self.experiment.state.counting.under(self.waits)
        return Chronology.of(self.experiment.state, self.experiment.now, counting)

    def _thetas(self, scope: Scope) -> np.ndarray | None:
        rng = self.experiment.rng
        try:
            with warnings.catch_warnings(action="ignore", category=SamplerWarning):
                blank = Posterior.of(self.experiment.model, "auto").covering([scope])
                return blank.conditioned(self._chronology.rows, rng).thetas(_DRAWS, rng)
        except PMBanditError:
            return None


def other_readings(experiment: Experiment) -> list[Reading]:
    log = experiment.state.log
    is_all_told = log.answered == log.decisions and len(log.schema.outcomes) == 1
    if is_all_told and not experiment.state.counting.waits:
        return []
    lines = log.lines()
    found = _with_zeros(experiment, lines), _with_late_outcomes(experiment, lines)
    return [each for each in found if each]


def _with_zeros(experiment: Experiment, lines: np.ndarray) -> Reading | None:
    """Take for zeros the outcomes that are missing although later ones have come.

    A batch that is wholly pending biases nothing. Nor does an outcome that has a deadline.
    """
    schema, waits = experiment.model.schema, experiment.state.counting.waits
    is_told = lines["arrival"] != NONE
    if not is_told.any():
        return None
    latest = lines["time"][is_told].max()
    status = statuses(lines, (), experiment.now)
    is_evident = suspicion(schema, lines, ()) is not None
    is_open = (status == "pending") | (is_evident & (status == "partial"))
    is_open &= lines["time"] <= latest
    added, is_outstanding = [], np.zeros(len(lines), dtype=bool)
    for place, outcome in enumerate(schema.outcomes):
        values = lines["rows"][:, outcome.start]
        may_be_zero = not outcome.shape and (outcome.is_integer or (values == 0).any())
        if may_be_zero and all(wait.column is not outcome for wait in waits):
            is_outstanding |= is_open & np.isnan(values)
            age = experiment.now - latest - 1e-6
            added.append(Wait(outcome, place, age, default=0.0, counts_late=True))
    count = int(is_outstanding.sum())
    if count < max(_FEWEST, _LEAST_PENDING_SHARE * len(lines)):
        return None
    cause = (
        f"{count:,} decisions have no outcome yet, although others as recent have one. If "
        "successes are reported before failures, a new or a much played action looks too good."
    )
    remedy = (
        "Report those outcomes, close any that are lost with tell(decision, {}), or set a "
        f"deadline, as in pb.Deadline('7D', {{{added[0].column.name!r}: 0}})."
    )
    subject = "Counted as zeros, the outstanding outcomes"
    return Reading(
        experiment,
        (*waits, *added),
        cause,
        subject,
        remedy,
        is_about_zeros=True,
        is_evident=is_evident,
    )


def _with_late_outcomes(experiment: Experiment, lines: np.ndarray) -> Reading | None:
    """Count late outcomes, but only for decisions so old that nearly all of theirs have come."""
    waits, causes = [], []
    for wait in experiment.state.counting.waits:
        values = lines["rows"][:, wait.column.span]
        is_event = ~np.isnan(values[:, 0]) & (values != wait.default).any(axis=1)
        is_late = is_event & wait.is_late(lines)
        actions = lines["position"] - NONE
        events, late = (np.bincount(actions, each) for each in (is_event, is_late))
        if not ((late >= _FEWEST) & (late >= _LEAST_SHARE * events)).any():
            waits.append(wait)
            continue
        delays = (lines["told"][:, wait.place] - lines["time"])[is_late]
        age = max(2 * wait.seconds, float(np.quantile(delays, 0.9)))
        waits.append(wait._replace(seconds=age, counts_late=True))
        causes.append(
            f"The experiment counts {wait.column.name!r} for {duration(wait.seconds)} after each "
            f"decision, and {is_late.sum():,} of {is_event.sum():,} came later than that."
        )
    if not causes:
        return None
    remedy = "If they matter, lengthen the deadline."
    return Reading(experiment, tuple(waits), " ".join(causes), "The late outcomes", remedy)
