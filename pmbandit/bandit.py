"""Thompson sampling over many rounds."""

import os
import threading
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.decision import Decision
from pmbandit.live.caution import Caution
from pmbandit.live.experiment import Experiment
from pmbandit.live.recall import recalled
from pmbandit.live.reports import Recommendation, Report
from pmbandit.live.situation import Rules
from pmbandit.live.stored import StoredExperiment
from pmbandit.model import CompiledModel, compile_model
from pmbandit.model.results import inference_data
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.offer import Offer
from pmbandit.optimizers.regret import regret_of
from pmbandit.options import require_count
from pmbandit.rows.batches import read_contexts, read_outcomes
from pmbandit.rows.reader import to_frame
from pmbandit.samplers import Belief
from pmbandit.samplers.protocol import Sampler
from pmbandit.samplers.window import WindowedBelief
from pmbandit.seeds import RandomSeed, seed_sequence

Method = TypeVar("Method", bound=Callable[..., Any])


def _atomic(method: Method) -> Method:
    """Run one call at a time, on the latest state, and undo it if it raises."""

    @wraps(method)
    def call(self: "Bandit", *arguments: Any, **options: Any) -> Any:
        with self._lock:
            mark = self._experiment.mark()
            try:
                return method(self, *arguments, **options)
            except BaseException:
                self._experiment.roll_back(mark)
                raise

    return cast(Method, call)


class Bandit:
    """A Thompson sampling agent for a PyMC model, whose sampler stays warm between rounds.

    A call that raises leaves the bandit as it was. The model is read once, here, and never changed.
    A bandit can be pickled, and called from several threads.

    Parameters
    ----------
    model
        A ``pm.Model`` in which every per-row value is held in a ``pm.Data``.
    actions
        What may be chosen: a table with one action a row, or a set such as `Box`. Without it,
        each `ask` must bring its own.
    history
        Past rows, as a DataFrame, a mapping of columns or a list of mappings. ``"model"`` takes
        the rows that the model holds, and ``[]`` takes none.
    reward
        What to maximise: a Deterministic's name, or an expression with one value a row. The
        default is the mean of the one observed variable.
    sampler
        ``"auto"``, ``"nuts"``, ``"smc"``, ``"refit"``, or a `NUTS`, `SMC` or `Refit`.
    optimizer
        A function ``(f, actions, rng)`` that returns the best action as a mapping. The default
        suits the action set.
    storage
        The path of an SQLite file that keeps the log. An existing log is resumed, and several
        processes may share one. `history` then only seeds a new log.
    window
        Condition on this many of the latest rows only, so as to follow a world that drifts.
    caution
        A `Caution`, or its slack alone: choose only among the actions of a table whose lower
        credible bound is within that slack of the best such bound.
    propensities
        Whether each decision among a table of actions logs its chance of having been made. A
        number says from how many further posterior draws to estimate it.
    random_seed
        An int, a SeedSequence, a Generator (which is advanced) or None.
    """

    def __init__(
        self,
        model: Any,
        actions: Any = None,
        history: Any = None,
        *,
        reward: Any = None,
        sampler: str | Sampler = "auto",
        optimizer: Optimizer | None = None,
        storage: str | os.PathLike[str] | None = None,
        window: int | None = None,
        caution: float | Caution | None = None,
        propensities: bool | int = False,
        random_seed: RandomSeed = None,
    ) -> None:
        self._lock = threading.RLock()
        self._model = model = compile_model(model, reward)
        self._rules = Rules(model, actions, optimizer, caution, propensities)
        self._belief = (
            Belief(model, sampler) if window is None else WindowedBelief(model, sampler, window)
        )
        rows, seed = model.rows.read_history(history), seed_sequence(random_seed)
        if storage is None:
            self._experiment = Experiment(self._belief, seed)
            self._experiment.observe(rows)
        else:
            self._experiment = StoredExperiment(self._belief, seed, storage, rows)

    @_atomic
    def ask(self, context: Any = None, *, actions: Any = None) -> Decision:
        """Draw θ from the posterior, and choose the action that is best under it.

        Parameters
        ----------
        context
            A mapping or Series with this round's value for each context column.
        actions
            An action set for this round only.
        """
        rng = self._experiment.stream()
        situation = self._rules.situation(context, actions, self._belief, rng)
        draw = self._belief.draw(rng)
        choice, record = situation.maximize(draw, rng)
        number = self._experiment.record([record])
        return situation.decision(number, draw, choice, record)

    @_atomic
    def ask_batch(self, contexts: Any, *, actions: Any = None) -> list[Decision]:
        """Make many decisions, each from a draw of its own. All are logged, or none.

        Parameters
        ----------
        contexts
            The number of decisions, or a table with a context for each. Its columns that the
            model does not have are ignored.
        actions
            An action set for this batch only.
        """
        rng, made = self._experiment.stream(), []
        contexts = read_contexts(contexts, self._model.schema.by_name)
        for situation in self._rules.situations(contexts, actions, self._belief, rng):
            draw = self._belief.draw(rng)
            made.append((situation, draw, *situation.maximize(draw, rng)))
        first = self._experiment.record([record for *_, record in made])
        return [
            situation.decision(number, draw, choice, record)
            for number, (situation, draw, choice, record) in enumerate(made, first)
        ]

    @_atomic
    def tell(self, decision: Decision | int, outcome: Any) -> None:
        """Report what came of a decision. Decisions may be told in any order.

        Parameters
        ----------
        decision
            What `ask` returned, or its id.
        outcome
            The bare value where the model has one outcome column, else a mapping, which may also
            give columns that were not known at `ask`. Outcomes may come one at a time, each
            once. An empty mapping closes a decision that has nothing more to reveal.
        """
        self._experiment.tell(decision, outcome)

    @_atomic
    def tell_batch(self, decisions: Any, outcomes: Any) -> None:
        """Report many outcomes. If one is refused, none is kept.

        Parameters
        ----------
        decisions
            Decisions, or their ids.
        outcomes
            In the same order, a sequence of what `tell` takes, or a table with a row for each.
        """
        self._experiment.tell_batch(read_outcomes(decisions, outcomes))

    @_atomic
    def retract(self, decision: Decision | int) -> None:
        """Take back all that was told of a decision, which is then pending again."""
        self._experiment.retract(decision)

    @_atomic
    def observe(self, rows: Any) -> None:
        """Learn from rows that this bandit did not choose, in any form that `history` takes."""
        self._experiment.observe(self._model.rows.read(rows, "the rows"))

    @_atomic
    def recall(self, decision_id: int) -> Decision:
        """Return a past decision with its θ, to explain it. It has labels, and no diagnostics."""
        experiment = self._experiment
        number = experiment.number(decision_id)
        record, theta = experiment.log.records[number], experiment.theta(number)
        return recalled(self._model.schema, number, record, theta)

    @_atomic
    def probability_best(
        self,
        context: Any = None,
        *,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
    ) -> pd.Series:
        """Give each action of a table its chance of being the best. See `summary` for arguments."""
        offer = self._rules.offer(actions)
        report = Report(self._experiment, offer, context, quantity, minimize, draws)
        return report.probability_best()

    @_atomic
    def summary(
        self,
        context: Any = None,
        *,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
        probability: float = 0.9,
    ) -> pd.DataFrame:
        """Describe each action of a table.

        Parameters
        ----------
        context, actions
            As for `ask`.
        quantity
            What to describe in place of the reward, in any form that ``reward=`` takes.
        minimize
            Whether the best action is the one with the least of it.
        draws
            The number of posterior draws.
        probability
            The probability of the credible interval.

        Returns
        -------
        DataFrame
            The numbers of a `Recommendation` for each action, and ``last_draw``: the quantity
            under the latest decision's θ, which shows why that decision left the best mean.
        """
        offer = self._rules.offer(actions)
        report = Report(self._experiment, offer, context, quantity, minimize, draws)
        return report.summary(probability)

    @_atomic
    def recommend(
        self,
        context: Any = None,
        *,
        actions: Any = None,
        quantity: Any = None,
        minimize: bool = False,
        draws: int = 1000,
        probability: float = 0.9,
    ) -> Recommendation:
        """Give the action with the best posterior mean, in any set. See `summary` for arguments."""
        offer = self._rules.offer(actions)
        report = Report(self._experiment, offer, context, quantity, minimize, draws)
        return report.recommend(probability, self._rules.optimizer)

    @_atomic
    def posterior(self, draws: int = 1000, *, var_names: Collection[str] | None = None) -> Any:
        """Sample the posterior, in the container that ``pm.sample`` returns.

        Parameters
        ----------
        draws
            The number of draws in each of four chains.
        var_names
            The free variables and Deterministics to keep. The default is all of them.
        """
        require_count("draws", draws, 1)
        theta, statistics, _ = self._belief.sample(draws, self._experiment.report_rng)
        var_names = [var_names] if isinstance(var_names, str) else var_names
        return inference_data(self._model, self._experiment.rows(), theta, statistics, var_names)

    @_atomic
    def regret(self, truth: Mapping[str, Any] | None = None, *, draws: int = 200) -> xr.DataArray:
        """Give each decision's regret against the best action that it could have taken.

        With `truth`, a value for every free variable, the dim is ``round``, the decision's id.
        Without it the result is a posterior of `draws` draws, with dims ``(draw, round)``.
        """
        require_count("draws", draws, 1)
        rng, records = self._experiment.report_rng, self._experiment.log.records
        if truth is None:
            thetas = self._belief.thetas(draws, rng)
        else:
            thetas = self._model.layout.pack(truth)[None]
        values = regret_of(self._model, records, thetas, rng, self._rules.optimizer)
        coords = {"draw": np.arange(len(thetas)), "round": np.arange(len(records))}
        regret = xr.DataArray(values, coords, ("draw", "round"), name="regret")
        return regret if truth is None else regret.isel(draw=0, drop=True)

    def reseed(self, random_seed: RandomSeed = None) -> None:
        """Draw from new random streams, as each copy of a pickled bandit should."""
        with self._lock:
            self._experiment.reseed(seed_sequence(random_seed))

    @property
    @_atomic
    def history(self) -> pd.DataFrame:
        """The rows conditioned on, in a form that is valid as ``history=``."""
        return to_frame(self._model.schema, self._experiment.rows())

    @property
    @_atomic
    def decisions(self) -> pd.DataFrame:
        """Every decision by id, pending ones too. A choice of several rows has a line for each."""
        actions = self._rules.actions
        return self._experiment.log.frame(actions.names if actions else ())

    @property
    def sampler(self) -> Sampler:
        """The settings of the sampler in use."""
        return self._belief.sampler[0]

    @property
    def sampler_reason(self) -> str:
        """Why that sampler is the one in use."""
        return self._belief.sampler[1]

    def __repr__(self) -> str:
        records = self._experiment.log.records
        waiting = sum(record.status in ("pending", "partial") for record in records)
        return (
            f"Bandit\n"
            f"  variables: {', '.join(slot.name for slot in self._model.layout.slots)}\n"
            f"  actions:   {self._rules.actions or 'given to each ask'}\n"
            f"  sampler:   {type(self.sampler).__name__}, because {self.sampler_reason}\n"
            f"  rows:      {len(self._experiment.rows())}\n"
            f"  decisions: {len(records)}, of which {waiting} pending"
        )

    def __getstate__(self) -> bytes:
        # An optimiser or a step method may be a lambda, which only cloudpickle takes.
        with self._lock:
            return cloudpickle.dumps((self._rules, self._experiment))

    def __setstate__(self, state: bytes) -> None:
        self._lock = threading.RLock()
        self._rules, self._experiment = cloudpickle.loads(state)
        self._model, self._belief = self._experiment.model, self._experiment.belief


class Glimpse(NamedTuple):
    """What the plots need of a bandit."""

    model: CompiledModel
    offer: Offer | None
    rows: np.ndarray
    thetas: np.ndarray


@_atomic
def glimpse(bandit: Bandit, draws: int, rng: np.random.Generator) -> Glimpse:
    """Return a bandit's own actions, its rows and posterior draws, and leave it as it was."""
    rows, thetas = bandit._experiment.rows(), bandit._belief.thetas(draws, rng)
    return Glimpse(bandit._model, bandit._rules.default, rows, thetas)
