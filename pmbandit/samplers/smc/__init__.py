"""Sequential Monte Carlo over the arriving rows, beside a chain that checks it."""

from pmbandit.samplers.smc.chain import SMC, SmcChain
from pmbandit.samplers.smc.handover import handed_over, long_history

__all__ = ["SMC", "SmcChain", "handed_over", "long_history"]
