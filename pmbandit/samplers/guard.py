"""Check NUTS for modes that its one chain cannot see."""

from typing import NamedTuple

import numpy as np

from pmbandit.errors import SamplerError
from pmbandit.history.table import Table
from pmbandit.samplers.nuts import NutsChain, warm_chain
from pmbandit.samplers.protocol import Chain, Draw, Draws, Sampler
from pmbandit.samplers.support import densities, jittered

_RESTARTS = 3
_GROWTH = 1.5

_DOUBT = (
    "Independent restarts of NUTS reached separate modes, and one chain stays in one of them. "
    "Use sampler='smc', or constrain the model so that it has one mode."
)


class GuardedChain(NamedTuple):
    """A NUTS chain that is compared with fresh ones each time the history has grown by half."""

    chain: NutsChain
    fallback: Sampler | None
    """The sampler to switch to on finding another mode. Without one, draws carry a doubt."""
    rows: float = 0.0
    next_check: float = 0.0
    is_split: bool = False

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> Chain:
        chain = self.chain.condition(before, change, rng)
        return self._replace(chain=chain, rows=self.rows + change.weight())

    def draw(self, table: Table, rng: np.random.Generator) -> tuple[Chain, Draw]:
        chain, draw = self.chain.draw(table, rng)
        guarded = self._replace(chain=chain)
        if self.rows >= self.next_check:
            is_split = has_other_mode(chain, table, rng)
            if is_split and self.fallback is not None:
                return self.fallback.start(chain.model, table, rng).draw(table, rng)
            guarded = guarded._replace(next_check=max(self.rows * _GROWTH, 1), is_split=is_split)
        return guarded, draw._replace(doubt=_DOUBT) if guarded.is_split else draw

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        chain, draw = self.draw(table, rng)
        sampled = unguarded(chain).sample(table, draws, rng)
        return sampled._replace(doubt=_DOUBT) if draw.doubt == _DOUBT else sampled


def unguarded(chain: Chain) -> Chain:
    return chain.chain if isinstance(chain, GuardedChain) else chain


def has_other_mode(chain: NutsChain, table: Table, rng: np.random.Generator) -> bool:
    """Say whether a restart settles apart from the chain, at a density that matters."""
    settings, model = chain.settings, chain.model
    ours = chain.trail.transitions()
    our_densities, _ = densities(model, table, ours)
    is_allowed = np.isfinite(our_densities)
    ours, our_densities = ours[is_allowed], our_densities[is_allowed]
    starts = np.concatenate([model.prior.positions(8, rng), jittered(model, 8, 2.0, rng)])
    for start in starts[np.isfinite(densities(model, table, starts)[0])][:_RESTARTS]:
        try:
            theirs = warm_chain(settings, model, table, start, rng).trail.transitions()
        except SamplerError:  # A start far out in the prior proves nothing either way.
            continue
        spread = np.sqrt(ours.var(axis=0) + theirs.var(axis=0))
        is_apart = np.any(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) > 3 * spread)
        gap = np.median(our_densities) - np.median(densities(model, table, theirs)[0])
        if is_apart and gap < 6 + np.sqrt(len(start)):
            return True
    return False
