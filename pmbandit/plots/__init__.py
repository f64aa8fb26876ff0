"""Results in, Matplotlib axes out. No function shows a figure or sets a style."""

from pmbandit.plots.regret import plot_regret

__all__ = ["plot_regret"]
