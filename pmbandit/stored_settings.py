"""Settings as the JSON values that a log stores, and how those meet the options that are given.

Equal settings have equal values, however they were spelt. What cannot be stored, such as a
function, is a mapping from "unstored" to its name.
"""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from pmbandit import rules
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, ModelError, StorageError
from pmbandit.log.deadline import Deadline
from pmbandit.model import CompiledModel
from pmbandit.model.meaning.naming import printed, text_of
from pmbandit.optimizers import Optimizer
from pmbandit.options import duration_text, require_duration
from pmbandit.problem import Problems
from pmbandit.rows.cells import encode_one, plain_values
from pmbandit.rules.outlook import ShippedRule
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraint
from pmbandit.rules.safety.fallback import is_safest
from pmbandit.rules.safety.floor import ByAction
from pmbandit.settings import NAMES, Settings, Setup

Stored = Mapping[str, Any]

_RULES = {
    name: kind for name in rules.__all__ if issubclass(kind := getattr(rules, name), ShippedRule)
}


class _Unstored(Exception):
    """Holds the name of what a log could not store."""


def written(settings: Settings, model: CompiledModel, usual: EncodedActions | None) -> Stored:
    """Write settings that suit a model. The usual actions give their columns' names."""
    span, fallback = settings.span, settings.fallback
    length: Any = span and (duration_text(span.length) if span.is_time else span.length)
    constraints = [_written_constraint(each, model) for each in settings.constraints]
    stored = {
        "reward": _written_quantity(settings.reward, model),
        "rule": _written_rule(settings.rule),
        "deadline": _in_order([_written_deadline(each, model) for each in settings.deadline]),
        "window": None if settings.window is None else length,
        "half_life": None if settings.half_life is None else length,
        "constraints": _in_order(constraints),
        "caution": settings.caution and _written_caution(settings.caution),
        "floor": _written_floor(settings.floor, usual),
        "propensities": None if settings.propensities is None else settings.repeats,
        "fallback": fallback
        if fallback is None or is_safest(fallback)
        else _named(fallback, usual),
    }
    return json.loads(json.dumps(stored, default=_plain))


def completed(given: Mapping[str, Any], stored: Stored | None) -> Settings:
    """Return the settings that are given, with the stored one for each that is left out."""
    options = dict(given)
    if stored is not None:
        _require_known(stored)
    if any(options.get(name) is not None for name in ("window", "half_life")):
        options = {"window": None, "half_life": None} | options  # Either replaces the other.
    left_out = [name for name in NAMES if name not in options] if stored else []
    return Settings(**options, **{name: stored_option(stored or {}, name) for name in left_out})


def stored_option(stored: Stored, name: str) -> Any:
    """Return one stored setting in a form that `Bandit` takes."""
    _require_known(stored)
    try:
        return None if stored[name] is None else _READERS.get(name, _as_it_is)(stored[name])
    except _Unstored as error:
        raise DataError(
            f"The log's {name}= is or has {error}, which a log cannot store. Pass {name}= again, "
            "as when the log was started. To change it, add reconfigure=True."
        ) from None


def differences(
    stored: Stored, settings: Settings, model: CompiledModel, usual: EncodedActions | None
) -> list[str]:
    """Describe each of some settings that is not the stored one."""
    ours, theirs = dict(written(settings, model, usual)), dict(stored)
    for name in ("floor", "fallback"):  # Their writer may have had no actions to name them by.
        if usual is not None and ours[name] != theirs[name]:
            try:
                alone = Settings(**{name: stored_option(stored, name)}).tied_to(usual)
                theirs[name] = written(alone, model, usual)[name]
            except DataError:
                continue  # It does not suit these actions, and so it differs.
    if theirs["floor"] == ours["floor"]:
        default = Settings(floor=settings.floor).repeats
        for each in (each for each in (ours, theirs) if each["propensities"] is None):
            each["propensities"] = default
    return [
        f"{name} is {_shown(theirs[name])} in the log, and {_shown(ours[name])} here"
        for name in NAMES
        if theirs[name] != ours[name]
    ]


class Follower:
    """Keeps one bandit to the settings of its log."""

    def __init__(
        self,
        model: CompiledModel,
        problems: Problems,
        optimizer: Optimizer | None,
        given: Mapping[str, Any],
        log_name: str,
    ) -> None:
        self._model, self._problems, self._optimizer = model, problems, optimizer
        self._given, self._log_name = given, log_name

    def written(self, settings: Settings) -> Stored:
        return written(settings, self._model, self._problems.default)

    def setup_for(self, stored: Stored | None, *, may_differ: bool = False) -> Setup:
        """Join the given options to the stored ones. If they differ, `stored` is None in it."""
        setup = self._setup(self._given, stored)
        if stored is None:
            return setup
        found = differences(stored, setup.settings, self._model, self._problems.default)
        if found and not may_differ:
            raise DataError(
                f"The log {self._log_name} has other settings: {'; '.join(found)}. Leave an option "
                "out to take the log's. To change it for every worker, pass reconfigure=True."
            )
        return setup if found else setup._replace(stored=stored)

    def followed(self, old: Setup, stored: Any) -> Setup:
        """Return the setup for settings that the log has gained, or stop the bandit."""
        try:
            # An old log's first settings change nothing on purpose, so ours must agree with them.
            new = self.setup_for(stored) if old.stored is None else self._changed(old, stored)
        except (DataError, ModelError) as error:
            raise StorageError(
                f"Another process has recorded settings in the log {self._log_name} that this "
                f"bandit cannot follow. Open the log again, with a new Bandit. {error}"
            ) from None
        before = old.stored or self.written(old.settings)
        if all(before[name] == stored[name] for name in ("deadline", "window", "half_life")):
            return new._replace(counting=old.counting)
        new.counting.begin(old.counting.firsts)
        return new

    def _changed(self, old: Setup, stored: Stored) -> Setup:
        before: Any = old.stored
        kept = {n: getattr(old.settings, n) for n in NAMES if stored.get(n) == before[n]}
        if "reward" not in kept:
            raise DataError(f"The reward is now {_shown(stored.get('reward'))}.")
        return self._setup(kept, stored)._replace(stored=stored)

    def _setup(self, given: Mapping[str, Any], stored: Stored | None) -> Setup:
        usual = self._problems.default
        return Setup.of(
            completed(given, stored).tied_to(usual), self._model, usual, self._optimizer
        )


def _require_known(stored: Stored) -> None:
    are_lists = all(isinstance(stored.get(name), list) for name in ("deadline", "constraints"))
    if stored.keys() != {*NAMES} or not are_lists:
        raise _unknown(stored)


def _built(kind: Any, stored: Any) -> Any:
    """Call a class with stored arguments, if they are those that it takes."""
    try:
        arguments = inspect.signature(kind).bind(**stored)
    except TypeError:
        raise _unknown(stored) from None
    return kind(**{name: _as_it_is(value) for name, value in arguments.arguments.items()})


def _unknown(stored: Any) -> StorageError:
    return StorageError(
        f"The log's settings have {_shown(stored):.200}, which this pmbandit does not know. "
        "Upgrade it, or restore the log from a backup."
    )


def _shown(value: Any) -> str:
    return "none" if value in (None, []) else json.dumps(value, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise DataError(f"A log cannot store {value!r:.80} in its settings. Use a number or text.")


def _in_order(values: list[Any]) -> list[Any]:
    return sorted(values, key=partial(json.dumps, default=_plain))


def _as_it_is(value: Any) -> Any:
    if isinstance(value, dict) and "unstored" in value:
        raise _Unstored(repr(value["unstored"]))
    return value


def _written_quantity(quantity: Any, model: CompiledModel) -> Any:
    if quantity is None:
        return None
    return text_of(model.source, quantity) or {"unstored": printed(quantity)}


def _written_rule(rule: Any) -> Stored:
    if type(rule) in _RULES.values():
        return {"name": type(rule).__name__, **asdict(rule)}
    while isinstance(rule, partial):
        rule = rule.func
    return {"unstored": rule.__name__ if inspect.isroutine(rule) else type(rule).__name__}


def _read_rule(stored: Stored) -> Any:
    if not isinstance(_as_it_is(stored), dict) or stored.get("name") not in _RULES:
        raise _unknown(stored)
    return _built(_RULES[stored["name"]], {n: v for n, v in stored.items() if n != "name"})


def _written_deadline(deadline: Deadline, model: CompiledModel) -> Stored:
    defaults = {}
    for name, value in sorted(deadline.defaults.items()):
        column = model.schema.find(name, "the deadline")
        cells = encode_one(column, value, "the deadline") if value is not None else None
        values = None if cells is None else np.reshape(cells, (1, *column.shape)).astype(float)
        defaults[name] = None if values is None else plain_values(column, values)[0]
    after = duration_text(require_duration("A deadline", deadline.after))
    stored = {"after": after, "defaults": defaults, "late": deadline.late}
    if deadline.every is None:
        return stored
    every = duration_text(require_duration("every", deadline.every))
    return stored | {"every": every, "elapsed": deadline.elapsed}


def _written_constraint(constraint: Constraint, model: CompiledModel) -> Stored:
    bounds = {"lower": constraint.lower, "upper": constraint.upper}
    return {
        "quantity": _written_quantity(constraint.quantity, model),
        **{name: float(bound) for name, bound in bounds.items() if bound is not None},
        "probability": "drawn" if constraint.is_drawn else constraint.level,
    }


def _written_caution(caution: Caution) -> Stored:
    return asdict(caution) | {"slack": min(float(caution.slack), 1e307)}  # JSON has no infinity.


def _written_floor(floor: Any, usual: EncodedActions | None) -> Any:
    if not isinstance(floor, ByAction):
        return floor
    pairs = [[_named(action, usual), chance] for action, chance in floor.pairs if chance]
    return {"actions": _in_order(pairs)}


def _read_floor(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    return ByAction(tuple((_read_action(action), chance) for action, chance in stored["actions"]))


def _named(action: Any, usual: EncodedActions | None) -> Any:
    """Write an action by its columns' names and labels, where those are known."""
    if usual is not None:
        return usual.named(action, "the settings")
    return {"in order": action} if isinstance(action, tuple) else action


def _read_action(stored: Any) -> Any:
    is_tuple = isinstance(stored, dict) and stored.keys() == {"in order"}
    return tuple(stored["in order"]) if is_tuple else stored


_READERS: dict[str, Callable[[Any], Any]] = {
    "rule": _read_rule,
    "deadline": lambda stored: [_built(Deadline, each) for each in stored],
    "constraints": lambda stored: [_built(Constraint, each) for each in stored],
    "caution": partial(_built, Caution),
    "floor": _read_floor,
    "propensities": lambda repeats: repeats or False,
    "fallback": _read_action,
}
