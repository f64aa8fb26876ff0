"""Pass from NUTS to SMC when a history has grown so long that SMC is the cheaper.

A NUTS draw reads every distinct row. SMC reads a new row once for each particle, and all rows
only when it refreshes its population, which it does ever more rarely.
"""

import math

import numpy as np

from pmbandit.history.table import Table
from pmbandit.samplers.guard import unguarded
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.population import Population
from pmbandit.samplers.protocol import Chain
from pmbandit.samplers.smc import SMC, SmcChain

_ROWS_A_PARAMETER = 1500
_FEWEST_ROWS = 6000
_FEWEST_DRAWS = 100
"""A handover costs a draw for each particle, which a bandit that is seldom asked never repays."""


def long_history(size: int) -> int:
    """Return the number of distinct rows by which SMC is clearly the cheaper."""
    return max(_ROWS_A_PARAMETER * size, _FEWEST_ROWS)


def handed_over(chain: Chain, settings: SMC, table: Table, rng: np.random.Generator) -> Chain:
    """Return SMC with NUTS's draws as its particles, if `chain` is a NUTS chain in steady use."""
    nuts = unguarded(chain)
    if not isinstance(nuts, NutsChain) or nuts.trail.length < _FEWEST_DRAWS or not nuts.shock:
        return chain
    particles = np.empty((settings.particles, len(nuts.trail.position)))
    for particle in particles:
        nuts, _ = nuts.draw(table, rng)
        particle[:] = nuts.trail.position
    population = Population.of(nuts.model, particles)._replace(factor=nuts.tuning.factor)
    return SmcChain(settings, population, log_evidence=math.nan)
