"""Turn `random_seed=` into random streams that nothing else shares."""

import os
from typing import Any

import numpy as np

from pmbandit.errors import DataError

RandomSeed = int | np.random.SeedSequence | np.random.Generator | None


def generator(seed: np.random.SeedSequence) -> np.random.Generator:
    """Return a generator whose state is quick to read, as a bandit does after every call."""
    return np.random.Generator(np.random.SFC64(seed))


def seed_sequence(random_seed: Any) -> np.random.SeedSequence:
    """Return a fresh sequence. A Generator is advanced, and a SeedSequence is left untouched."""
    if isinstance(random_seed, np.random.Generator):
        return np.random.SeedSequence(random_seed.integers(2**63, size=2).tolist())
    if isinstance(random_seed, np.random.SeedSequence):
        return np.random.SeedSequence(random_seed.generate_state(4).tolist())
    if random_seed is None:
        return np.random.SeedSequence()
    if isinstance(random_seed, int | np.integer) and random_seed >= 0:
        return np.random.SeedSequence(int(random_seed))
    raise DataError(
        "random_seed must be an int that is not negative, a SeedSequence, a Generator or None, "
        f"not {random_seed!r}."
    )


class Streams:
    """A bandit's generators. Reports have their own, so that looking never changes a decision."""

    def __init__(self, random_seed: RandomSeed) -> None:
        self._seed, self._has_seed = seed_sequence(random_seed), random_seed is not None
        self.decisions, self.reports = map(generator, self._seed.spawn(2))
        self._process: int | None = None
        """The process that has made the stream of decisions its own. A copy has none."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_process": None}

    @property
    def are_own(self) -> bool:
        return self._process == os.getpid()

    def restart(self, events: int) -> None:
        """Give an opening of a log with so many events a stream of its own."""
        self._move_to(np.random.SeedSequence(self._seed.entropy, spawn_key=(2, events)))

    def part_from_copies(self, stream: int | None) -> bool:
        """Move to a stream that a store has handed out, or else to fresh entropy.

        A bandit with a seed and no store stays where it is, so that its copies repeat it. Say
        whether the stream has moved.
        """
        if stream is not None:
            self._move_to(np.random.SeedSequence(self._seed.entropy, spawn_key=(3, stream)))
        elif not self._has_seed:
            self._move_to(np.random.SeedSequence())
        self._process = os.getpid()
        return stream is not None or not self._has_seed

    def _move_to(self, seed: np.random.SeedSequence) -> None:
        self.decisions.bit_generator.state = generator(seed).bit_generator.state
