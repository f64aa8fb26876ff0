"""Choose actions by hand against a hidden truth."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError
from pmbandit.evaluation.environments.sources import as_contexts
from pmbandit.evaluation.simulation.arguments import read_seed
from pmbandit.evaluation.simulation.scenario import Scenario
from pmbandit.game.board import Board
from pmbandit.game.match import Match
from pmbandit.model import compile_model
from pmbandit.notebook import is_in_notebook
from pmbandit.problem import read_actions
from pmbandit.seeds import RandomSeed
from pmbandit.wording import number

if TYPE_CHECKING:
    from pmbandit.game.buttons import Buttons

_FORESEEN_ROUNDS = 200
"""A Gaussian process's truth is drawn so as to be exact at the contexts of so many rounds."""


class Game:
    """What `play` returns. Print it to see how it stands.

    As the last line of a notebook's cell it shows buttons, if ipywidgets is installed.
    """

    def __init__(self, match: Match) -> None:
        self._match, self._board = match, Board(match)
        self._buttons: Buttons | None = None

    @property
    def context(self) -> Mapping[str, Any]:
        """The context of the next round. It is empty unless the game has `contexts`."""
        return dict(self._match.context)

    @property
    def history(self) -> pd.DataFrame:
        """The rounds so far, as a table that `thompson_step` and `Bandit` take."""
        return self._board.history()

    def pull(self, action: Any) -> Any:
        """Take an action, and return its outcome: a mapping by column, if there are several.

        The action is its value or its label. With several columns, it is a mapping from column to
        value, or its position in the table.
        """
        self._match.pull(action)
        self._refresh()
        outcomes = self._board.latest_outcomes()
        return outcomes if len(outcomes) > 1 else next(iter(outcomes.values()))

    def reveal(self) -> xr.Dataset:
        """End the game, and let Thompson sampling play as many rounds against the same truth.

        Printing or plotting the game then shows the truth and both regrets.

        Returns
        -------
        xarray.Dataset
            What `simulate` returns, with one trial of the policies ``"you"`` and
            ``"Thompson sampling"``. On a table without contexts the two have the same luck: an
            action's k-th outcome is the same for both.
        """
        result = self._match.reveal()
        self._refresh()
        return result

    def plot(self) -> np.ndarray:
        """Plot the outcomes and, after `reveal`, the truth and both regrets. Return the axes."""
        return self._board.draw(plt.figure(layout="constrained"))

    def _refresh(self) -> None:
        if self._buttons is not None:
            self._buttons.refresh()

    def __repr__(self) -> str:
        table = self._board.table()
        lines = [table.to_string(float_format=number, na_rep="")] if len(table) else []
        return "\n".join([*self._board.sentences(), *lines])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if not (is_in_notebook() and find_spec("ipywidgets")):
            return {"text/plain": repr(self), "text/html": self._board.html()}
        from pmbandit.game.buttons import Buttons

        self._buttons = self._buttons or Buttons(self._match, self._board)
        # JupyterLab prefers HTML to a widget.
        return self._buttons.widget._repr_mimebundle_(**options) | {"text/plain": repr(self)}


def play(
    model: Any,
    actions: Any,
    truth: Any = None,
    *,
    reward: Any = None,
    contexts: Any = None,
    random_seed: RandomSeed = None,
) -> Game:
    """Start a game in which you choose the actions, and the truth is hidden until it ends.

    Parameters
    ----------
    model, reward
        As for `Bandit`. Rows that the model holds are not used.
    actions
        A table of actions, or a `Box` of one number.
    truth
        A mapping from variable to value. Without it, θ is drawn from the prior. Where the expected
        reward is enough to draw outcomes from, it may be a function, as for `simulate`.
    contexts
        As for `simulate`. `Game.context` has each round's, before you choose.
    random_seed
        Players who share a seed meet the same truth. On a table without contexts, they also have
        the same luck.
    """
    compiled = compile_model(model, reward)
    actions = read_actions(compiled, actions)
    if actions.several or actions._grid(2) is None:
        raise DataError(
            f"A game needs a table of actions or a Box of one number, not {actions!r}. List some "
            "of its actions as a table."
        )
    if isinstance(truth, list | tuple):
        raise DataError(
            "A game has no fixed number of rounds, so its truth cannot be a list. Give a mapping "
            "by variable, or a function that reads columns['round']."
        )
    scenario = Scenario(
        model=compiled,
        environment=compiled,
        actions=actions,
        contexts=as_contexts(compiled, contexts),
        truth=truth,
        horizon=_FORESEEN_ROUNDS,
        seed=read_seed(random_seed),
    )
    return Game(Match(scenario))
