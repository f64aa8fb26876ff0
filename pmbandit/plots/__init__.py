"""Results in, Matplotlib axes out. No function shows a figure or sets a style."""

from pmbandit.plots.belief import plot_posterior
from pmbandit.plots.check import plot_check
from pmbandit.plots.choices import plot_actions
from pmbandit.plots.ranks import plot_ranks
from pmbandit.plots.regret import plot_regret
from pmbandit.plots.rounds import animate_rounds, plot_round

__all__ = [
    "animate_rounds",
    "plot_actions",
    "plot_check",
    "plot_posterior",
    "plot_ranks",
    "plot_regret",
    "plot_round",
]
