"""Gather trials into the Dataset that `simulate` returns, if it fits in memory."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xarray as xr

from pmbandit.actions import ActionSet
from pmbandit.errors import DataError
from pmbandit.evaluation.environments.sources import ContextTable
from pmbandit.evaluation.simulation.records import stack
from pmbandit.evaluation.simulation.scenario import Scenario
from pmbandit.evaluation.simulation.trial import Trial
from pmbandit.model import CompiledModel

_OUR_DIMS = ("policy", "trial", "round", "slot")
_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BYTES_A_LOGGED_ROUND = 1200
"""A running trial holds each round as Python objects, and so does its player."""


def expected_bytes(scenario: Scenario) -> int:
    """Estimate one trial's size before any is played, from the model's columns and the contexts."""
    schema, record = scenario.model.schema, scenario.record
    outcomes = sum(column.width for column in schema.outcomes)
    actions, contexts = schema.width - outcomes, 0
    if isinstance(scenario.actions, ActionSet):
        actions = sum(values[0].size for values in scenario.actions.examples().values())
        contexts = max(schema.width - outcomes - actions, 0)
    if isinstance(scenario.contexts, ContextTable):
        contexts = sum(np.size(values[0]) for values in scenario.contexts.columns.values())
    widths = {"actions": 1 + actions, "contexts": contexts, "outcomes": 1 + outcomes}
    widths["theta"] = scenario.model.layout.size
    numbers = (
        1
        + scenario.simple_regret
        + 2 * bool(scenario.judged)
        + sum(widths[group] for group in record)
    )
    return 8 * numbers * scenario.horizon * len(scenario.policies)


def bytes_of(trial: Trial) -> int:
    return sum(array.nbytes for run in trial.runs for array in run.rounds.values())


def free_memory() -> int:
    """Return what the machine has free, or what a container's limit leaves this process if less."""
    free = psutil.virtual_memory().available
    for path in _LIMITS:
        with suppress(OSError, ValueError):  # Without a limit it says "max".
            free = min(free, int(path.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def require_room(scenario: Scenario, bytes_a_trial: int) -> None:
    """Refuse a result that needs over half the free memory, since gathering copies it."""
    needed = bytes_a_trial * len(scenario.trials) + _BYTES_A_LOGGED_ROUND * scenario.horizon
    free = free_memory()
    if 2 * needed > free:
        less = "Pass record=[] to keep only the regret, or run" if scenario.record else "Run"
        raise DataError(
            f"The result would take {needed / 1e9:,.1f} GB, over half of the {free / 1e9:.1f} GB "
            f"of free memory. {less} fewer rounds, or the trials in parts, as in "
            "trials=range(0, 100) and trials=range(100, 200) with one random_seed."
        )


def as_dataset(scenario: Scenario, trials: Sequence[Trial]) -> xr.Dataset:
    policies = list(scenario.policies)
    lead = (len(policies), len(trials))
    runs = [trial.runs[place] for place in range(len(policies)) for trial in trials]
    is_several = any(run.is_several for run in runs)
    variables: dict[str, Any] = {
        "regret": (_OUR_DIMS[:3], np.broadcast_to(np.nan, (*lead, scenario.horizon)))
    }
    coords: dict[str, Any] = {
        "policy": policies,
        "trial": [trial.number for trial in trials],
        "round": np.arange(scenario.horizon),
    }
    for name in dict.fromkeys(name for run in runs for name in run.rounds):
        values = stack([run.rounds.get(name) for run in runs])
        has_slots = is_several and name.startswith(("action_", "outcome_", "index"))
        dims = _OUR_DIMS[: 3 + has_slots]
        own = dict.fromkeys(f"{name}_dim_{axis}" for axis in range(values.ndim + 1 - len(dims)))
        if name.startswith("theta_"):
            own = _own_dims(scenario.model, name, values.shape[2:], variables, coords)
            coords |= {dim: labels for dim, labels in own.items() if labels is not None}
        variables[name] = ((*dims, *own), values.reshape(lead + values.shape[1:]))
    for name, each, kind in (
        ("seconds", [run.seconds for run in runs], float),
        ("doubtful_draws", [len(run.doubts) for run in runs], int),
        ("approximate", [run.is_approximate for run in runs], bool),
        ("error", [run.error for run in runs], object),
    ):
        variables[name] = (_OUR_DIMS[:2], np.array(each, dtype=kind).reshape(lead))
    for name in dict.fromkeys(name for trial in trials for name in trial.truth):
        values = stack([trial.truth.get(name) for trial in trials])
        dims = (
            ("trial", "round") if any(trial.is_truth_by_round for trial in trials) else ("trial",)
        )
        shape = values.shape[len(dims) :]
        named = _own_dims(scenario.environment, f"truth_{name}", shape, variables, coords)
        variables[f"truth_{name}"] = ((*dims, *named), values)
        coords |= {dim: labels for dim, labels in named.items() if labels is not None}
    # A seed may be too large for NetCDF's integers.
    return xr.Dataset(variables, coords, {"random_seed": str(scenario.seed)})


def _own_dims(
    model: CompiledModel,
    name: str,
    shape: tuple[int, ...],
    variables: Collection[str],
    coords: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the dims of a truth or a draw with their labels: the model's, unless they collide."""
    declared, dims = model.source.named_vars_to_dims.get(name.partition("_")[2], ()), {}
    for axis, length in enumerate(shape):
        dim = declared[axis] if axis < len(declared) else None
        labels = model.source.coords.get(dim)
        labels = list(labels) if np.shape(labels) == (length,) else None
        is_taken = dim in _OUR_DIMS or dim in variables or dim in dims
        if dim is None or is_taken or coords.get(dim, labels) != labels:
            dim = f"{name}_dim_{axis}"
        dims[dim] = labels
    return dims
