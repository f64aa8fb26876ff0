"""One decision in the making, and the batch of decisions that it belongs to."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pmbandit.log.ledger import Log
from pmbandit.optimizers.protocol import Optimizer
from pmbandit.optimizers.scores import Positions
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.rules.forecast import Forecast, Memo
from pmbandit.rules.past import Arrivals, awaited_ids
from pmbandit.rules.safety.distinct import Taken
from pmbandit.rules.safety.first_batch import Design
from pmbandit.rules.safety.limits import Limits
from pmbandit.rules.safety.screen import Screen
from pmbandit.samplers.lanes import AT_ONCE
from pmbandit.samplers.pool import Pool, Quality
from pmbandit.samplers.protocol import Draw


class Preparation(NamedTuple):
    """What the decisions of a batch share if they have the same context and the same pool."""

    screen: Screen
    floors: np.ndarray
    counts: np.ndarray | None
    """How often further runs of the rule chose each action, if propensities are wanted."""


@dataclass(slots=True)
class Batch:
    """What the decisions of one call share."""

    ids: range
    first_waiting: int | None = None
    """Under a deadline, the id of the first decision that is waiting for its outcome."""
    taken: Taken | None = None
    """The actions chosen so far, if they must be distinct."""
    design: Design | None = None
    """The actions to pick those from, before there are any outcomes."""
    shared: Pool | None = None
    """The draws that stand in for fresh ones, if the batch shares some."""
    shared_draws: dict[int, Draw] = field(default_factory=dict)
    """Those of them that have been picked, by their place."""
    best_rows: dict[tuple[int, int], tuple[Positions, float]] = field(default_factory=dict)
    """A table's best actions and their reward, by the identities of a problem and a shared draw."""
    spare_draws: list[Draw] = field(default_factory=list)
    """Fresh draws that were made side by side, before they were needed."""
    preparations: dict[Hashable, Preparation] = field(default_factory=dict)
    arrivals: Arrivals | None = None


@dataclass(slots=True)
class Turn:
    """The draws behind one decision. Every run of the rule for that decision shares them."""

    posterior: Posterior
    """Each draw replaces it with the next."""
    number: int
    """How many decisions came before this one."""
    rng: np.random.Generator
    log: Log | None
    batch: Batch
    optimizer: Optimizer | None
    horizon: int | None
    memo: Memo

    draw: Draw | None = None
    """The latest fresh draw, which is logged with the decision."""
    doubt: str | None = None
    """The first reason to doubt any of the draws."""
    held: np.ndarray | None = None
    """The θ that constraints were judged under, which the rule must be given next."""
    stand_ins: Iterator[np.ndarray] | None = None
    """Pooled θ that take the place of fresh ones while propensities are counted."""
    has_read_round: bool = False
    """Whether the rule asked for the round, so that its runs cannot serve another decision."""
    _forecast: tuple[Hashable, Forecast] | None = None

    def next_theta(self) -> np.ndarray:
        """Return the θ of the rule's next draw."""
        if self.held is not None:
            theta, self.held = self.held, None
            return theta
        return next(self.stand_ins) if self.stand_ins else self.fresh_draw().theta

    def hold(self) -> np.ndarray:
        """Draw the θ that `next_theta` will give."""
        self.held = self.fresh_draw().theta
        return self.held

    def fresh_draw(self) -> Draw:
        batch = self.batch
        if shared := batch.shared:
            place = int(self.rng.random() * len(shared.thetas))
            if place not in batch.shared_draws:
                batch.shared_draws[place] = Draw(shared.thetas[place], {}, shared.doubt)
            draw = batch.shared_draws[place]
        elif batch.spare_draws or batch.ids.stop - self.number > AT_ONCE:
            if not batch.spare_draws:
                self.posterior, batch.spare_draws = self.posterior.drawn_ahead(self.rng)
            draw = batch.spare_draws.pop()
        else:
            self.posterior, draw = self.posterior.drawn(self.rng)
        self.draw, self.doubt = draw, self.doubt or draw.doubt
        return draw

    def pool(self, draws: int, quality: Quality = Quality.CORRELATED) -> Pool:
        require_count("draws", draws, 1, MOST_DRAWS)
        self.posterior, pool = self.posterior.pooled(draws, self.rng, self.number, quality=quality)
        self.doubt = self.doubt or pool.doubt
        return pool

    def discard_pool(self) -> None:
        self.posterior = self.posterior._replace(pool=None)

    def forecast(self, problem: Problem, limits: Limits | None, draws: int) -> Forecast:
        """Return a forecast, which is kept because propensities run a rule many times."""
        pool = self.pool(draws, Quality.ROUGH)
        key = draws, id(pool.thetas), problem.actions
        if self._forecast is None or self._forecast[0] != key:
            log = self.log or Log(problem.model.schema)
            forecast = Forecast(
                problem=problem,
                thetas=pool.thetas,
                picks=pool.picks(draws, None),
                log=log,
                arrivals=self._arrivals(log, problem),
                optimizer=self.optimizer,
                memo=self.memo,
                limits=limits,
            )
            self._forecast = key, forecast
        return self._forecast[1]

    def _arrivals(self, log: Log, problem: Problem) -> Arrivals:
        batch = self.batch
        awaited = awaited_ids(log, batch.ids, batch.first_waiting)
        if not (batch.arrivals and awaited and batch.arrivals.blocks == awaited):
            batch.arrivals = Arrivals(log, problem, awaited, batch.first_waiting is not None)
        return batch.arrivals
