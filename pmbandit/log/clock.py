"""What to make of a log whose latest events lie in the future.

Either this clock is behind, or the one that dated those events was ahead. A clock that leaps ahead
leaves a long gap in the log, and then a short run of events. So if the present lies in such a gap,
the run is redated. Otherwise this clock is the wrong one, and may not write.
"""

import time
from datetime import UTC, datetime

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.events import Redated
from pmbandit.log.ledger import Log

SKEW = 300.0
"""The seconds by which the clocks of a log's workers may always differ."""
_LONGER_THAN_RUN, _LONGER_THAN_USUAL = 4, 2
"""A leap's gap is so many times as long as the run after it, and as the usual gap before it."""
_RECENT = 10
"""So many times before a gap show the usual one."""


def leap_in(log: Log, now: float, leeway: float) -> Redated | None:
    """Return the redating that puts a log's future events right, if a leap explains them."""
    lines = log.lines()
    keyed = log.observed_under([*log.keyed])
    times = [lines["time"], lines["told"].ravel(), log.observed()["time"], keyed["time"]]
    found = np.concatenate([*times, [log.began, log.latest]])
    found = found[np.isfinite(found)]
    is_future = found > now + leeway
    start, end = float(found[is_future].min()), float(found.max())
    past = np.unique(found[~is_future])[-_RECENT:]
    if not (len(past) or len(lines) or len(keyed) or len(log.observed())):
        return Redated(start, end, now, now)  # Nothing that counts has a time yet.
    if not len(past) or start - now < _LONGER_THAN_RUN * (end - start):
        return None
    if len(past) > 1 and start - past[-1] <= _LONGER_THAN_USUAL * np.median(np.diff(past)):
        return None
    return Redated(start, end, min(past.item(-1), now), now)


def require_in_step(server_time: float | None) -> None:
    """Refuse a machine whose clock disagrees with that of the log's server."""
    if server_time is not None and abs(server_time - (now := time.time())) > SKEW:
        raise DataError(
            f"This machine's clock reads {shown(now)}, and that of the log's server reads "
            f"{shown(server_time)}. Deadlines and drift go by the time, so set the wrong one right."
        )


def behind(log: Log, now: float) -> DataError:
    return DataError(
        f"The clock reads {shown(now)}, but the log has events until {shown(log.latest)}. Nothing "
        "was logged, since the deadline or the drift would go by the wrong time. Set the clock "
        "right. If it is right, mend the column `time` of the log's table `events`."
    )


def behind_warning(log: Log, now: float) -> str:
    """Say what a clock that is behind the log means for a bandit that only reads."""
    return (
        f"The clock reads {shown(now)}, but the log has events until {shown(log.latest)}. Only "
        "the rows that counted by the earlier time are used. Set the clock right, or pass clock=."
    )


def shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
