"""The settings of NUTS, and how a chain is opened on a history."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.options import require_count, require_rate
from pmbandit.progress import interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain, warm_chain
from pmbandit.samplers.forward import ForwardChain
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.initial import jittered
from pmbandit.samplers.modes.regions import Region
from pmbandit.samplers.modes.search import search
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.target import Target
from pmbandit.samplers.tempering import allowed_positions


@dataclass(frozen=True, kw_only=True)
class NUTS:
    """Settings for the compiled No-U-Turn sampler, which needs every variable to be continuous.

    Parameters
    ----------
    target_accept
        The acceptance rate that the step size aims at. A step that is too long for its place is
        halved there, so this seldom needs raising.
    max_treedepth
        A trajectory ends once it has about ``2**max_treedepth`` steps.
    """

    target_accept: float = 0.8
    max_treedepth: int = 10

    def __post_init__(self) -> None:
        require_rate("target_accept", self.target_accept)
        require_count("max_treedepth", self.max_treedepth, 1, 20)

    def start(
        self, model: CompiledModel, table: Table, rng: np.random.Generator
    ) -> ForwardChain | Chain:
        """Return the sampler's state for the rows of `table`. A bandit calls this itself."""
        for slot in (slot for slot in model.layout.slots if slot.is_discrete):
            raise ModelError(
                f"{slot.name!r} is discrete, and NUTS moves only continuous variables. "
                "Use sampler='smc'."
            )
        return opened(self, model, table, rng)


def opened(
    settings: NUTS, model: CompiledModel, table: Table, rng: np.random.Generator
) -> ForwardChain | Chain:
    """Return a chain for any model, discrete variables included."""
    if not len(table) and model.prior.is_exact:
        return ForwardChain(model, partial(first_chain, settings, model))
    return first_chain(settings, model, table, rng, None)


def prior_moves(settings: NUTS, model: CompiledModel, rng: np.random.Generator) -> Moves:
    """Return moves on the scale of the prior."""
    prior_range = PriorRange.of(model, rng)
    prior = Region(prior_range.centre, metric.diagonal(prior_range.scales), 0.0, prior_range.draws)
    return Moves(model, prior_range, [prior], 1.0, settings.target_accept, settings.max_treedepth)


@interruptible("Warming up")
def first_chain(
    settings: NUTS,
    model: CompiledModel,
    table: Table,
    rng: np.random.Generator,
    hints: np.ndarray | None,
) -> Chain:
    """Discover the modes, and warm up. `hints` are further positions to search from."""
    moves, target = prior_moves(settings, model, rng), Target(model, table)
    known = np.vstack([jittered(model, 2, 1.0, rng), *([] if hints is None else [hints])])
    known = allowed_positions(moves, model.no_rows, table, known, rng)
    hits = np.zeros(len(known))
    found = search(target, moves.prior_range, moves.covariance_root, known, hits, rng)
    return warm_chain(moves, target, found, known[:0], rng)
