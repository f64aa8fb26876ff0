"""What a decision is made among, and how it is written down."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import Choice, Finite, maximize
from pmbandit.decision import Decision, ReadOnly
from pmbandit.errors import DataError
from pmbandit.history.log import Record
from pmbandit.live.caution import Caution, as_caution, narrowed
from pmbandit.live.rewards import MOST_DRAWS, require_finite, wins
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.offer import Offer, read_context
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.options import require_count
from pmbandit.samplers import Belief
from pmbandit.samplers.protocol import Draw

PROPENSITY_DRAWS = 1000


class Situation(NamedTuple):
    """A round's actions and context."""

    offer: Offer
    context: Mapping[str, Any]
    row: np.ndarray
    """The context as a row."""
    optimizer: Optimizer | None
    kept: np.ndarray | None = None
    """Where the offer's actions lie in the set that caution narrowed."""
    chosen: np.ndarray | None = None
    """How often other draws from the posterior chose each action."""

    def maximize(self, draw: Draw, rng: np.random.Generator) -> tuple[Choice, Record]:
        """Return the best choice under a draw, and the log's record of it."""
        offer, _, row, optimizer, kept, chosen = self
        f = offer.objective(draw.theta, row)
        choice, value = maximize(f, offer.actions, rng, optimizer=optimizer)
        index: Any = choice.index
        propensity = None
        if chosen is not None:
            # Counting this draw too makes it one of a pool from which it was picked at random.
            own = 1.0 if optimizer else wins([f], require_finite(offer, "propensities"))[index]
            propensity = min(float((chosen[index] + own) / (chosen.sum() + 1)), 1.0)
        if kept is not None:
            index = kept.item(index)
        rows, is_doubtful = offer.rows(choice, row), bool(draw.doubt)
        return choice, Record(
            rows, row, offer.actions, index, draw.theta, value, is_doubtful, "pending", propensity
        )

    def decision(self, number: int, draw: Draw, choice: Choice, record: Record) -> Decision:
        return Decision(
            number,
            ReadOnly(choice.action),
            self.context,
            record.index,
            ReadOnly(self.offer.model.layout.values(draw.theta)),
            record.value,
            ReadOnly(draw.diagnostics),
            record.propensity,
        )


class Rules:
    """A bandit's action set and options, from which each round's `Situation` follows."""

    def __init__(
        self,
        model: CompiledModel,
        actions: Any,
        optimizer: Optimizer | None,
        caution: float | Caution | None,
        propensities: bool | int,
    ) -> None:
        require_optimizer(optimizer)
        if not isinstance(propensities, bool):
            require_count("propensities", propensities, 1, MOST_DRAWS)
        self.model, self.optimizer, self.caution = model, optimizer, as_caution(caution)
        self.propensity_draws = PROPENSITY_DRAWS if propensities is True else propensities
        self._draws = max(self.propensity_draws, self.caution.draws if self.caution else 0)
        self.default = self._latest = None if actions is None else Offer(model, actions)
        self.actions = self.default.actions if self.default else None
        self._usual: Situation | None = None
        if self.default:
            self._check(self.default)

    def __reduce__(self) -> tuple[Any, ...]:
        # An offer refers to the compiled model's insides, which are rebuilt and never copied.
        options = (self.optimizer, self.caution, self.propensity_draws)
        return Rules, (self.model, self.actions, *options)

    def offer(self, actions: Any) -> Offer:
        if actions is None:
            if self.default is None:
                raise DataError("There is no action set. Pass actions= to Bandit() or to ask().")
            return self.default
        if self._latest is None or actions is not self._latest.actions:
            self._latest = Offer(self.model, actions)
        return self._latest

    def situation(
        self, context: Any, actions: Any, belief: Belief, rng: np.random.Generator
    ) -> Situation:
        if self._draws:
            return next(self.situations([context], actions, belief, rng))
        if context is not None or actions is not None:
            return self._plain(context, self.offer(actions))
        if self._usual is None:
            self._usual = self._plain(None, self.offer(None))
        return self._usual

    def situations(
        self, contexts: Sequence[Any], actions: Any, belief: Belief, rng: np.random.Generator
    ) -> Iterator[Situation]:
        """Yield a situation for each context. Caution and propensities share one set of draws."""
        offer = self.offer(actions)
        self._check(offer)
        plain = [self._plain(context, offer) for context in contexts]
        if not self._draws:
            yield from plain
            return
        thetas = belief.thetas(self._draws, rng)
        known: dict[bytes, Situation] = {}
        for situation in plain:
            key = situation.row.tobytes()
            if key not in known:
                known[key] = self._informed(situation, thetas, rng)
            yield known[key]._replace(context=situation.context)

    def _check(self, offer: Offer) -> None:
        if self._draws:
            require_finite(offer, "caution=" if self.caution else "propensities=")

    def _plain(self, context: Any, offer: Offer) -> Situation:
        row = offer.context_row(context)
        return Situation(offer, ReadOnly(read_context(context)), row, self.optimizer)

    def _informed(
        self, situation: Situation, thetas: np.ndarray, rng: np.random.Generator
    ) -> Situation:
        offer, row, kept, chosen = situation.offer, situation.row, None, None
        if self.caution:
            offer, kept = narrowed(self.caution, offer, row, thetas[: self.caution.draws])
        if self.propensity_draws:
            actions: Finite = require_finite(offer, "propensities")
            objectives = [offer.objective(t, row) for t in thetas[: self.propensity_draws]]
            if self.optimizer is None:
                chosen = wins(objectives, actions)
            else:
                choices = [maximize(f, actions, rng, optimizer=self.optimizer) for f in objectives]
                positions = np.array([choice.index for choice, _ in choices])
                chosen = np.bincount(positions, minlength=len(actions))
        return situation._replace(offer=offer, kept=kept, chosen=chosen)
