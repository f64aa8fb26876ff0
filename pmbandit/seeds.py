"""Turn `random_seed=` into random streams that nothing else shares."""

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
