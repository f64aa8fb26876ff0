"""The random streams of one trial."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np


class Stream(IntEnum):
    TRUTH = 0
    ACTIONS = 1
    CONTEXTS = 2
    OUTCOMES = 3
    FEEDBACK = 4
    SEARCH = 5
    POLICY = 6


@dataclass(frozen=True)
class Streams:
    """Starts any stream afresh, so that no policy, trial or worker affects another's draws."""

    seed: int
    trial: int

    def __call__(self, stream: Stream, *more: Any) -> np.random.Generator:
        key = (self.trial, int(stream), *more)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))
