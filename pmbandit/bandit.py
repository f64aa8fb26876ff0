"""Thompson sampling over many rounds."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.caution import Caution, as_caution, narrowed
from pmbandit.decision import Decision, ReadOnly
from pmbandit.errors import DataError
from pmbandit.history.log import Log, Record, Status
from pmbandit.history.outcomes import with_outcome
from pmbandit.history.tables import to_frame
from pmbandit.model import compile_model
from pmbandit.model.results import inference_data
from pmbandit.optimizers import Optimizer, maximize
from pmbandit.optimizers.objective import Offer, read_context
from pmbandit.optimizers.regret import regret_of
from pmbandit.samplers import Belief
from pmbandit.samplers.protocol import Sampler, require_count
from pmbandit.seeds import RandomSeed, seed_sequence


class Bandit:
    """A Thompson sampling agent for a PyMC model, whose sampler stays warm between rounds.

    A call that raises leaves the bandit as it was. The model is read once, here, and never changed.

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
    caution
        A `Caution`, or its slack alone: choose only among the actions of a finite set whose lower
        credible bound is within that slack of the best such bound.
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
        caution: float | Caution | None = None,
        random_seed: RandomSeed = None,
    ) -> None:
        if optimizer is not None and not callable(optimizer):
            raise DataError(f"optimizer must be a function (f, actions, rng), not {optimizer!r}.")
        self._model = compile_model(model, reward)
        self._offer = None if actions is None else Offer(self._model, actions)
        self._latest_offer = self._offer
        self._optimizer, self._caution = optimizer, as_caution(caution)
        self._belief = Belief(self._model, sampler)
        self._log = Log(self._model.schema)
        # Reports draw from a stream of their own, so that looking never changes a decision.
        self._rng, self._report_rng = map(
            np.random.default_rng, seed_sequence(random_seed).spawn(2)
        )
        self._learn(self._model.first_rows(history))

    def ask(self, context: Any = None, *, actions: Any = None) -> Decision:
        """Draw θ from the posterior, and choose the action that is best under it.

        Parameters
        ----------
        context
            A mapping or Series with this round's value for each context column.
        actions
            An action set for this round only.
        """
        offer = self._offer_of(actions)
        context_row = offer.context_row(context)
        rng, belief, records = self._rng, self._belief, self._log.records
        state, chain, number = rng.bit_generator.state, belief.chain, len(records)
        try:
            if self._caution is not None:
                thetas = belief.thetas(self._caution.draws, rng)
                offer, kept = narrowed(self._caution, offer, context_row, thetas)
            theta, diagnostics, doubt = belief.draw(rng)
            f = offer.objective(theta, context_row)
            choice, value = maximize(f, offer.actions, rng, optimizer=self._optimizer)
            rows = offer.rows(choice, context_row)
            if self._caution is not None:
                choice = choice._replace(index=kept.item(choice.index))
            records.append(
                Record(rows, context_row, offer.actions, choice.index, theta, value, bool(doubt))
            )
            return Decision(
                number,
                ReadOnly(choice.action),
                ReadOnly(read_context(context)),
                choice.index,
                ReadOnly(self._model.layout.values(theta)),
                value,
                ReadOnly(diagnostics),
            )
        except BaseException:
            rng.bit_generator.state, belief.chain = state, chain
            del records[number:]
            raise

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
        number = decision.id if isinstance(decision, Decision) else decision
        record = self._log.open_record(number)
        if isinstance(decision, Decision) and decision.value != record.value:
            raise DataError(
                f"Decision {number} was made by another bandit. Tell that one, or give this one "
                "the whole row with observe()."
            )
        schema = self._model.schema
        rows = with_outcome(schema, record.rows, outcome, several=record.actions.several)
        if rows is record.rows:
            self._log.records[number] = record._replace(status="closed")
            return
        self._model.check_indices(rows, "this decision")
        is_partial = any(math.isnan(rows[0, column.start]) for column in schema.outcomes)
        status: Status = "partial" if is_partial else "told"
        self._learn(rows, int(number), Record(rows, *record[1:-1], status))

    def observe(self, rows: Any) -> None:
        """Learn from rows that this bandit did not choose, given in any form that `history` takes."""
        self._learn(self._model.read_rows(rows, "the rows"))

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
        theta, statistics, _ = self._belief.sample(draws, self._report_rng)
        var_names = [var_names] if isinstance(var_names, str) else var_names
        return inference_data(self._model, self._log.rows(), theta, statistics, var_names)

    def regret(self, truth: Mapping[str, Any] | None = None, *, draws: int = 200) -> xr.DataArray:
        """Give each decision's regret against the best action that it could have taken.

        With `truth`, a value for every free variable, the dim is ``round``, the decision's id.
        Without it the result is a posterior of `draws` draws, with dims ``(draw, round)``.
        """
        require_count("draws", draws, 1)
        rng, records = self._report_rng, self._log.records
        if truth is None:
            thetas = self._belief.thetas(draws, rng)
        else:
            thetas = self._model.layout.pack(truth)[None]
        values = regret_of(self._model, records, thetas, rng, self._optimizer)
        coords = {"draw": np.arange(len(thetas)), "round": np.arange(len(records))}
        regret = xr.DataArray(values, coords, ("draw", "round"), name="regret")
        return regret if truth is None else regret.isel(draw=0, drop=True)

    @property
    def history(self) -> pd.DataFrame:
        """The rows conditioned on, in a form that is valid as ``history=``."""
        return to_frame(self._model.schema, self._log.rows())

    @property
    def decisions(self) -> pd.DataFrame:
        """Every decision by id, pending ones too. A choice of several rows has a line for each."""
        return self._log.frame(self._offer.actions.names if self._offer else ())

    @property
    def sampler(self) -> Sampler:
        """The settings of the sampler in use."""
        return self._belief.sampler[0]

    @property
    def sampler_reason(self) -> str:
        """Why that sampler is the one in use."""
        return self._belief.sampler[1]

    def __repr__(self) -> str:
        records = self._log.records
        waiting = sum(record.status in ("pending", "partial") for record in records)
        return (
            f"Bandit\n"
            f"  variables: {', '.join(slot.name for slot in self._model.layout.slots)}\n"
            f"  actions:   {self._offer.actions if self._offer else 'given to each ask'}\n"
            f"  sampler:   {type(self.sampler).__name__}, because {self.sampler_reason}\n"
            f"  rows:      {len(self._log.rows())}\n"
            f"  decisions: {len(records)}, of which {waiting} pending"
        )

    def _offer_of(self, actions: Any) -> Offer:
        if actions is None:
            if self._offer is None:
                raise DataError("There is no action set. Pass actions= to Bandit() or to ask().")
            return self._offer
        if self._latest_offer is None or actions is not self._latest_offer.actions:
            self._latest_offer = Offer(self._model, actions)
        return self._latest_offer

    def _learn(
        self, rows: np.ndarray, number: int | None = None, told: Record | None = None
    ) -> None:
        """Condition on rows, which belong to a decision if `told` is its new record."""
        if not len(rows):
            return
        rng, belief, log = self._rng, self._belief, self._log
        state, chain, known = rng.bit_generator.state, belief.chain, len(log.arrivals)
        old = None if number is None else log.records[number]
        earlier = old.rows if old is not None and old.status == "partial" else None
        is_changing = False
        try:
            conditioned = belief.conditioned(rows, rng, earlier)
            is_changing = True
            if earlier is None:
                log.arrivals.append(rows if number is None else number)
            if number is not None and told is not None:
                log.records[number] = told
            belief.learn(conditioned, rows, earlier)
        except BaseException:
            rng.bit_generator.state = state
            if is_changing:
                del log.arrivals[known:]
                if number is not None and old is not None:
                    log.records[number] = old
                belief.restore(chain, log.rows())
            raise
