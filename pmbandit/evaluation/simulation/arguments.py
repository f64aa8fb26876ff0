"""Read the arguments of `simulate`, some of which `replay` shares."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.evaluation.simulation.records import PREFIXES
from pmbandit.model import CompiledModel, compile_model
from pmbandit.model.adopt.formula import is_formula_model
from pmbandit.model.graphs import compat
from pmbandit.options import require_count, takes
from pmbandit.policies import Policy, Thompson, WithRule
from pmbandit.policies.ruled import RulePolicy
from pmbandit.rows.columns import MOST_ROWS, listed
from pmbandit.rows.reader import as_columns, to_frame
from pmbandit.rules import TopTwo
from pmbandit.rules.outlook import ShippedRule
from pmbandit.rules.safety.constraints import Constraints, read_constraints
from pmbandit.samplers.protocol import Sampler
from pmbandit.seeds import RandomSeed, seed_sequence


def read_trials(trials: Any) -> Sequence[int]:
    if not isinstance(trials, range | list | tuple | np.ndarray):
        require_count("trials", trials, 1, MOST_ROWS)
        return range(trials)
    for number in listed(trials, "trials"):
        require_count("Each of trials", number, 0)
    if not 0 < len(trials) == len(set(trials)):
        raise DataError(f"trials must name at least one trial, and none twice, not {trials!r}.")
    return [int(number) for number in trials]


def read_policies(policies: Any, sampler: Any) -> dict[str, Policy]:
    if policies is None:
        return {"thompson": Thompson(sampler=sampler)}
    if not (isinstance(sampler, str) and sampler == "auto"):
        raise DataError(
            "sampler= and policies= were both given. Put the sampler among the policies, as in "
            "policies={'thompson': 'smc', ...}."
        )
    is_named = isinstance(policies, Mapping) and all(isinstance(name, str) for name in policies)
    if not is_named or not policies:
        raise DataError(
            "policies must map names to policies, as in {'thompson': 'auto', 'uniform': "
            f"pb.policies.Uniform()}}, not {policies!r}."
        )
    checked: dict[str, Policy] = {}
    for name, policy in policies.items():
        if isinstance(policy, type) and policy.__module__.startswith("pmbandit."):
            raise DataError(f"Policy {name!r} is a class. Call it, as in {policy.__name__}().")
        if not callable(policy) and not isinstance(policy, str | Sampler):
            raise DataError(
                f"Policy {name!r} must be a sampler, a sampler's name, one of pb.policies, or a "
                f"function (setting, rng) that returns a player; it is {type(policy).__name__}."
            )
        if isinstance(policy, ShippedRule):
            checked[name] = WithRule(policy)
        elif not callable(policy) or (takes(policy, 3) and not takes(policy, 2)):
            checked[name] = Thompson(sampler=policy)
        else:
            checked[name] = policy
    return checked


def read_record(record: Any) -> tuple[str, ...]:
    names = [record] if isinstance(record, str) else record
    if not isinstance(names, Collection) or not all(name in PREFIXES for name in names):
        raise DataError(f"record must be a list of some of {list(PREFIXES)}, not {record!r}.")
    return tuple(group for group in PREFIXES if group in names)


def read_simple_regret(wanted: Any, policies: Mapping[str, Policy]) -> bool:
    if not isinstance(wanted, bool | None):
        raise DataError(f"simple_regret must be True, False or None, not {wanted!r}.")
    is_sought = any(isinstance(getattr(p, "rule", None), TopTwo) for p in policies.values())
    return is_sought if wanted is None else wanted


def read_judged(constraints: Any, policies: Mapping[str, Policy], environment: Any) -> Constraints:
    """Only a model knows the true value of a constraint's quantity."""
    if not isinstance(environment, CompiledModel):
        if constraints:
            raise DataError(
                "constraints= needs a model as the environment, to judge them by. Give them to a "
                "policy instead, as in pb.policies.Thompson(constraints=...)."
            )
        return ()
    if constraints is None:
        own = (policy.constraints for policy in policies.values() if isinstance(policy, RulePolicy))
        constraints = [*dict.fromkeys(each for some in own for each in read_constraints(some))]
    return read_constraints(constraints, environment)


def read_environment(environment: Any, model: CompiledModel, reward: Any) -> Any:
    if not isinstance(environment, compat.MODEL_TYPE) and not is_formula_model(environment):
        return model if environment is None else environment
    if not isinstance(reward, str | None):
        raise DataError(
            "The reward is an expression of one model, so the environment cannot share it. "
            "Make it a Deterministic with the same name in both, and pass that name."
        )
    return compile_model(environment, reward)


def read_history(model: CompiledModel, history: Any) -> Mapping[str, Any]:
    """Return the rows with all their columns, since a policy's own model may read others."""
    rows = model.rows.read_history(history)
    if not len(rows):
        return {}
    table = to_frame(model.schema, rows) if isinstance(history, str) else history
    return dict(as_columns(model.schema, table, "the history"))


def read_seed(random_seed: RandomSeed) -> int:
    """Return an int that gives the same results when passed as `random_seed`."""
    sequence = seed_sequence(random_seed)
    if isinstance(random_seed, int | np.integer):
        return int(random_seed)
    return int(sequence.generate_state(1, np.uint64)[0])
