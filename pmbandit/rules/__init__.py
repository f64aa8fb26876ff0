"""How posterior draws become a choice. A rule is any function ``(outlook, rng)``."""

from pmbandit.rules.agent import Thompson
from pmbandit.rules.forecast import Forecast
from pmbandit.rules.information import InformationDirected, TopTwo
from pmbandit.rules.lookahead import Lookahead
from pmbandit.rules.outlook import Outlook
from pmbandit.rules.summaries import BayesUCB, Greedy

__all__ = [
    "BayesUCB",
    "Forecast",
    "Greedy",
    "InformationDirected",
    "Lookahead",
    "Outlook",
    "Thompson",
    "TopTwo",
]
