"""What pmbandit raises and warns."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

_LONGEST_MESSAGE = 1600


class PMBanditError(Exception):
    """The base of every error that pmbandit raises."""

    def __init__(self, message: str = "", *others: object) -> None:
        """A message may quote a vast input. Its start has the cause, and its end the remedy."""
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 4]} … {message[-_LONGEST_MESSAGE // 4 :]}"
        super().__init__(message, *others)


class ModelError(PMBanditError, ValueError):
    """The model, or its reward, cannot be used as it is written."""


class DataError(PMBanditError, ValueError):
    """A row, an outcome, a context, an action set or an option is not valid."""


class SamplerError(PMBanditError, RuntimeError):
    """The sampler could not produce a draw."""


class StorageError(PMBanditError, OSError):
    """A bandit's stored log cannot be read or written, or does not fit the model."""


class ConstraintError(PMBanditError, RuntimeError):
    """No action met the constraints and there was no fallback, so no decision was made."""


class DataWarning(UserWarning):
    """Data was taken, but it may not mean what was intended, or may bias the posterior."""


class SamplerWarning(UserWarning):
    """A draw was made, but it may not come from the posterior."""


class ModelWarning(UserWarning):
    """The model does not fit its data, so its decisions and its figures may be wrong."""


class ConstraintWarning(UserWarning):
    """No action met the constraints, so a fallback was taken, or a rule's choice was replaced."""


class ReplayWarning(UserWarning):
    """A replay or an evaluation has a result, but the log holds too little to support it."""


class SimulationWarning(UserWarning):
    """A simulation has a result, but some of its trials failed or were not run."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however deep the call."""
    package, level, frame = str(Path(__file__).parent), 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def near_match(name: object, known: Iterable[object]) -> str:
    """Return a sentence that suggests the known name closest to `name`, or an empty string."""
    plain = {str(other).strip().lower(): other for other in known}
    matches = difflib.get_close_matches(str(name).strip().lower()[:200], plain, n=1, cutoff=0.75)
    return f" The nearest match is {plain[matches[0]]!r}." if matches else ""
