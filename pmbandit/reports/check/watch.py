"""When a bandit checks its model without being asked."""

import math
from typing import NamedTuple

from pmbandit.errors import ModelWarning, PMBanditError, warn
from pmbandit.log.stores.protocol import Passed
from pmbandit.reports.check.effort import QUICK, THOROUGH
from pmbandit.reports.check.findings import Check
from pmbandit.reports.check.run import checked
from pmbandit.reports.chronology import DAY
from pmbandit.reports.experiment import Experiment
from pmbandit.state import State

_FIRST_CHECK, _GROWTH, _LONG_STEP, _LEAST_GROWTH = 30, 4, 5000, 1.25
"""A live bandit checks at 30 rows, and then whenever they have grown fourfold, or both by 5,000
and by a quarter."""
_STALE = 1.05
"""A summary rests on the latest check until the history has grown by this factor."""
_MOST_FAULTS = 3


class _Mark(NamedTuple):
    """How far an experiment has come. Equal marks mean that the same rows count."""

    updates: int
    other_updates: int
    """How many of the updates were not a decision's first outcome, such as corrections."""
    row_weight: float
    first_waiting: int

    @classmethod
    def of(cls, state: State) -> "_Mark":
        log, waiting = state.log, state.counted.first_waiting if state.counting.waits else 0
        weight = state.posterior.rows.table.weight()
        return cls(log.updates, log.updates - log.answered, weight, waiting)

    @property
    def size(self) -> float:
        """It grows with the history, even where a window keeps the number of rows the same."""
        return max(self.row_weight, self.updates - self.other_updates, self.first_waiting)


class ModelWatch:
    """Keeps a bandit's latest check, and says when it is time for another."""

    def __init__(self) -> None:
        self._latest: tuple[_Mark, Check] | None = None
        self._next_size: float = _FIRST_CHECK
        self._next_time, self._other_updates = math.inf, -1

    def current(self, experiment: Experiment) -> Check:
        """Return the check of the rows that count now."""
        mark = _Mark.of(experiment.state)
        if self._latest is None or self._latest[0] != mark:
            self._latest = mark, checked(experiment, THOROUGH)
        return self._latest[1]

    def before_summary(self, experiment: Experiment) -> None:
        mark, latest = _Mark.of(experiment.state), self._latest
        is_recent = (
            latest is not None
            and latest[0].other_updates == mark.other_updates
            and mark.size <= _STALE * latest[0].size
            and latest[0].row_weight <= _STALE * mark.row_weight
        )
        warn_of_faults(latest[1] if latest and is_recent else self.current(experiment))

    def is_due(self, state: State, now: float) -> bool:
        """Say whether the history has grown enough for a live check, or has grown for a day."""
        log = state.log
        other_updates = log.updates - log.answered
        may_have_grown = log.decisions >= self._next_size or other_updates != self._other_updates
        is_new_day = now >= self._next_time
        if not (may_have_grown or is_new_day):  # Most rounds need not even weigh the rows.
            return False
        self._other_updates = other_updates
        return _Mark.of(state).size >= (_FIRST_CHECK if is_new_day else self._next_size)

    def before_decision(self, experiment: Experiment) -> Passed | None:
        """Check the model, and warn if it fails."""
        # The schedule moves first, so that a warning that is made an error stops only one call.
        mark, latest = _Mark.of(experiment.state), self._latest
        self.resume(passed := Passed(mark.size, experiment.now))
        try:
            check = latest[1] if latest and latest[0] == mark else checked(experiment, QUICK)
        except PMBanditError:  # The decision meets the same trouble, and reports it better.
            return None
        warn_of_faults(check)
        return passed if check.passed else None

    def resume(self, passed: Passed) -> None:
        """Go on from a check, which may be another process's."""
        self.skip_to(passed.size)
        self._next_time = passed.time + 0.9 * DAY  # A daily job's start varies a little.

    def skip_to(self, size: float) -> None:
        """Carry on as if a history of this size had just been checked."""
        self._next_size = next_check(size)


def next_check(size: float) -> float:
    """Return the size of the history at which a live bandit checks again."""
    return max(min(_GROWTH * size, max(size + _LONG_STEP, _LEAST_GROWTH * size)), _FIRST_CHECK)


def warn_of_faults(check: Check) -> None:
    if not check.passed:
        faults = " ".join(check.faults[:_MOST_FAULTS])
        warn(f"The model does not fit its data. {faults} See bandit.check().", ModelWarning)
