"""Pass from NUTS to SMC when a history has grown so long that SMC is the cheaper.

A NUTS draw reads every distinct row. SMC reads a new row once for each particle, and all rows
only when it refreshes its population, which it does ever more rarely.
"""

import math

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.checks.thresholds import SOME_PARAMETERS
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.protocol import SamplerState
from pmbandit.samplers.smc.chain import SMC, SmcChain, drawn_from

_ROWS_A_PARAMETER = 1500
_FEWEST_ROWS = 6000
_FEWEST_DRAWS = 100
"""A handover costs a draw for each particle, which a bandit that is seldom asked never repays."""


def long_history(model: CompiledModel) -> float:
    """Return the number of distinct rows by which SMC is clearly the cheaper."""
    if model.layout.size > SOME_PARAMETERS or model.prior.improper:
        return math.inf
    return max(_ROWS_A_PARAMETER * model.layout.size, _FEWEST_ROWS)


def handed_over(chain: SamplerState, table: Table, rng: np.random.Generator) -> SamplerState:
    """Return SMC with NUTS's draws as its particles, if `chain` is a NUTS chain in steady use."""
    if not isinstance(chain, NutsChain):
        return chain
    if not (chain.shock and chain.recent.length >= _FEWEST_DRAWS and chain.is_simple):
        return chain
    settings = SMC()
    return SmcChain(settings, chain, drawn_from(chain, table, settings.particles, rng), math.nan)
