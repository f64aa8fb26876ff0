"""How posterior draws become a choice. A rule is any function ``(outlook, rng)``."""

from pmbandit.rules.agent import Outlook, Thompson
from pmbandit.rules.summaries import BayesUCB, Greedy

__all__ = ["BayesUCB", "Greedy", "Outlook", "Thompson"]
