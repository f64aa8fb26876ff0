"""Pass from NUTS to SMC when a history has grown so long that SMC is the cheaper.

A NUTS draw reads every distinct row. SMC reads a new row once for each particle, and all rows
only to replace a particle, which it does ever more rarely.
"""

import math

from pmbandit.model import CompiledModel
from pmbandit.samplers.checks.thresholds import SOME_PARAMETERS
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.protocol import SamplerState
from pmbandit.samplers.smc.chain import SMC, SmcChain

_ROWS_A_PARAMETER = 1500
_FEWEST_ROWS = 6000
_FEWEST_DRAWS = 100
"""Each particle costs a draw, which a bandit that is seldom asked never repays."""


def long_history(model: CompiledModel) -> float:
    """Return the number of distinct rows by which SMC is clearly the cheaper."""
    if model.layout.size > SOME_PARAMETERS or model.prior.improper:
        return math.inf
    return max(_ROWS_A_PARAMETER * model.layout.size, _FEWEST_ROWS)


def handed_over(chain: SamplerState) -> SamplerState:
    """Return SMC, as yet without particles, if `chain` is a NUTS chain in steady use."""
    if not isinstance(chain, NutsChain):
        return chain
    if not (chain.shock and len(chain.recent.traces) >= _FEWEST_DRAWS and chain.is_simple):
        return chain
    return SmcChain(SMC(), chain, None, math.nan)
