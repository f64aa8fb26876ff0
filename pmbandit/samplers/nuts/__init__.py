"""The No-U-Turn sampler, kept warm between rounds, with the other moves that a posterior needs."""

from pmbandit.samplers.nuts.chain import NutsChain
from pmbandit.samplers.nuts.settings import NUTS

__all__ = ["NUTS", "NutsChain"]
