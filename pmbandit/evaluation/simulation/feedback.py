"""When, and whether, a policy hears of an outcome."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.options import require_count
from pmbandit.policies import Observation


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """Delay, batch or withhold the outcomes in `simulate`. Regret counts every round regardless.

    Parameters
    ----------
    delay
        How many further decisions are made before an outcome is ready: a whole number, or a
        function ``(rng, observation)`` that returns one.
    batch
        Outcomes that are ready are handed over after every `batch` decisions.
    withhold
        The probability that an outcome never arrives, or a function ``(rng, observation)`` that
        says whether this one does not. A posterior stays right under rules that read the action
        and the context; a rule that reads the outcome biases it.
    """

    delay: int | Callable[[np.random.Generator, Observation], int] = 0
    batch: int = 1
    withhold: float | Callable[[np.random.Generator, Observation], bool] = 0.0

    def __post_init__(self) -> None:
        if not callable(self.delay):
            require_count("delay", self.delay, 0)
        require_count("batch", self.batch, 1)
        share = self.withhold
        if not callable(share) and not (isinstance(share, Real) and 0 <= share <= 1):
            raise DataError(
                f"withhold must be a probability or a function (rng, observation), not {share!r}."
            )


class Arrival(NamedTuple):
    observation: Observation
    delay: float
    """The rounds from the decision until the outcome came, which may be before it is told."""


class FeedbackQueue:
    """The outcomes that are on their way to one player."""

    def __init__(self, feedback: Feedback, rng: np.random.Generator) -> None:
        self._feedback, self._rng = feedback, rng
        self._waiting: defaultdict[int, list[Arrival]] = defaultdict(list)

    def exchange(self, number: int, observation: Observation, own_delay: float) -> list[Arrival]:
        """Take the observation of round `number`, and return those due before the next round.

        `own_delay` is how many rounds the environment says that its outcome takes to come.
        """
        feedback, rng = self._feedback, self._rng
        delay, withhold = feedback.delay, feedback.withhold
        if callable(delay):
            delay = delay(rng, observation)
            require_count("The delay that the function returns", delay, 0)
        is_lost = withhold(rng, observation) if callable(withhold) else rng.random() < withhold
        if observation.outcome and not is_lost:
            batches = (number + int(own_delay) + delay) // feedback.batch + 1
            arrival = Arrival(observation, own_delay + delay)
            self._waiting[batches * feedback.batch - 1].append(arrival)
        return self._waiting.pop(number, [])
