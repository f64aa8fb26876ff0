"""Rehearse an experiment before it is launched."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError
from pmbandit.evaluation.environments.sources import ContextTable
from pmbandit.evaluation.rehearsal import Rehearsal
from pmbandit.model import compile_model
from pmbandit.options import require_cells, require_count, require_duration
from pmbandit.problem import Problems
from pmbandit.progress import tracked
from pmbandit.rows.columns import MOST_ROWS
from pmbandit.seeds import RandomSeed, seed_sequence
from pmbandit.wording import number, percent


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The result of `plan`. Print it to read it in words.

    Attributes
    ----------
    table
        For each trial: the ``status`` that it ended with, after how many ``periods``; the leading
        ``action``; whether the verdict was ``wrong``; and the ``regret`` until then.
    """

    table: pd.DataFrame

    @property
    def decided(self) -> float:
        """The share of the trials that reached a winner or an equivalence."""
        return float(self._is_decided.mean())

    @property
    def periods(self) -> float:
        """The median number of periods until a verdict, or infinity if most trials had none."""
        return self._periods_for(0.5)

    @property
    def wrong(self) -> float:
        """The share of all the trials that ended in a wrong verdict."""
        return float(self.table["wrong"].mean())

    @property
    def regret(self) -> float:
        """The mean reward lost until the verdict, or until the last period if there was none."""
        return float(self.table["regret"].mean())

    @property
    def _is_decided(self) -> pd.Series:
        return self.table["status"].isin(["winner", "equivalent"])

    def _periods_for(self, share: float) -> float:
        periods = np.where(self._is_decided, self.table["periods"], np.inf)
        return float(np.quantile(periods, share, method="inverted_cdf"))

    def __repr__(self) -> str:
        table, trials = self.table, len(self.table)
        counts = ", ".join(f"{n} {status}" for status, n in table["status"].value_counts().items())
        lines = [f"Of {trials} trials, {percent(self.decided)} reached a verdict ({counts})."]
        for share, words in ((0.5, "Half"), (0.9, "Nine in ten")):
            if (periods := self._periods_for(share)) < np.inf:
                lines.append(f"{words} had one by period {periods:.0f}.")
        lines.append(f"It was wrong in {table['wrong'].sum()} of the {trials}.")
        error = f" ± {number(table['regret'].sem(), 2)}" if trials > 1 else ""
        lines.append(f"The regret until a trial stopped was {number(self.regret)}{error}.")
        return "\n".join(lines)


def plan(
    model: Any,
    actions: Any,
    *,
    batch: int,
    periods: int,
    truth: Any = None,
    contexts: Any = None,
    baseline: Any = None,
    margin: float | None = None,
    interval: str | timedelta = "1D",
    trials: int = 40,
    cores: int = 1,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
    **options: Any,
) -> Plan:
    """Find by simulation how soon an experiment would reach a verdict, and how often a wrong one.

    Each trial runs a `Bandit` on outcomes from the model, reads its `Bandit.verdict` after every
    period, and stops at the first winner or equivalence. A winner is wrong if it breaks a
    guardrail, is no better than an action that it was said to beat, or falls short of the best by
    more than the margin. An equivalence is wrong if the baseline falls short by that much.

    Parameters
    ----------
    model, actions, random_seed
        As for `Bandit`.
    batch, periods
        The number of decisions in a period, and the most periods that the experiment may run.
    truth
        A value for every free variable, or `per_trial` of that. Without it, each trial draws θ
        from the model, given any history.
    contexts
        A table from which each decision's context is drawn.
    baseline, margin
        As for `Bandit.verdict`.
    interval
        The length of a period, for a deadline, a window or a half-life.
    trials, cores, progressbar
        The number of trials, the number of worker processes, and whether to count slow trials.
    **options
        Any of `Bandit`'s, such as ``history=``, ``floor=`` or ``deadline=``, but for its storage
        and its clock.
    """
    import joblib

    for name in sorted({"storage", "clock"} & options.keys()):
        raise DataError(f"A plan keeps its own time and stores nothing. Leave out {name}=.")
    sizes = {"batch": batch, "periods": periods, "trials": trials}
    for name, size in (sizes | {"cores": cores}).items():
        require_count(name, size, 1, MOST_ROWS)
    require_cells("simulated decisions", **sizes)
    compiled = compile_model(model, options.pop("reward", None))
    encoded = Problems(compiled).actions(actions)
    if encoded.set.several:
        raise DataError("A verdict compares single actions. Plan with a table of them, or a Box.")
    rehearsal = Rehearsal(
        model=compiled,
        actions=encoded.set,
        batch=batch,
        periods=periods,
        truth=truth,
        contexts=None if contexts is None else ContextTable(contexts, compiled.schema),
        baseline=baseline,
        margin=margin,
        interval=timedelta(seconds=require_duration("interval", interval)),
        options=options,
    )
    seeds = seed_sequence(random_seed).spawn(trials)
    results = joblib.Parallel(cores, return_as="generator")(
        joblib.delayed(rehearsal.play)(seed) for seed in seeds
    )
    counted = tracked(seeds, "Trials") if progressbar else seeds
    lines = [line for _, line in zip(counted, results, strict=True)]
    return Plan(pd.DataFrame(lines).rename_axis("trial"))
