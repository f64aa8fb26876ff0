"""What a player may see of a match: a few sentences, a table and a plot."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbandit.actions.encoded import EncodedActions
from pmbandit.game.match import PLAYER, RIVAL, Match
from pmbandit.notebook import card, frame, paragraph
from pmbandit.plots.belief import MOST_COUNTS, draw_counts, draw_function, side_by_side
from pmbandit.plots.belief_data import MOST_NAMED, ActionAxis
from pmbandit.plots.canvas import name_ticks, plain
from pmbandit.plots.regret import plot_regret
from pmbandit.policies import Observation
from pmbandit.policies.rounds import RoundReader
from pmbandit.reports.names import action_name
from pmbandit.rows.reader import to_frame
from pmbandit.wording import listing, number

_PANEL_INCHES = 4.0, 3.0
_LATEST_ROUNDS = 5
_MOST_SHARES = 5
"""An outcome that has up to so many labels gets a column for the share of each."""


class Board:
    """A match as its player sees it. Nothing here reads the truth before that is revealed."""

    def __init__(self, match: Match) -> None:
        self._match, self._schema = match, match.problems.model.schema
        self._encoded = match.problems.actions(None)
        self.is_listed = match.actions.is_table and self._encoded.count <= MOST_NAMED
        """Whether the actions are so few that each gets a line, a tick and a button."""
        self._reader = RoundReader(match.problems.model)
        self._first = self._reader.problem(match.actions, match.context)
        """The first round's problem, in whose context the axis is laid out."""
        self.axis = ActionAxis(
            match.problems, None, self._first.context, by_position=self.is_listed
        )
        self._known_rows = np.empty((0, self._schema.width))

    def names(self) -> list[str]:
        """Name each row of the axis's grid, which for a table is each action."""
        grid = EncodedActions(self._schema, self.axis.grid)
        return [action_name(grid, place) for place in range(grid.count)]

    def history(self) -> pd.DataFrame:
        return to_frame(self._schema, self._rows()).dropna(axis="columns", how="all")

    def latest_outcomes(self) -> dict[str, Any]:
        rows = self._rows()[-1:]
        (latest,) = to_frame(self._schema, rows).to_dict("records")
        return {column.name: latest[column.name] for column in self._schema.outcomes}

    def html(self, *notes: str) -> str:
        table = self.table()
        parts = [paragraph(text) for text in (" ".join(self.sentences()), *notes)]
        return card("Game", *parts, frame(table) if len(table) else "")

    def sentences(self) -> list[str]:
        match, count = self._match, len(self._match.rounds)
        played = f"You have played {count:,} round{'' if count == 1 else 's'}, for {self._prize}."
        if match.result is None:
            latest = self.history().iloc[-1:].to_dict("records")
            lines = [played, *(f"The latest: {listing(row)}." for row in latest)]
            return lines + ([f"Next: {listing(match.context)}."] if match.context else [])
        regret = match.result["regret"].sum(["trial", "round"])
        yours, theirs = (number(regret.sel(policy=name).item()) for name in (PLAYER, RIVAL))
        rewards = self.axis.ordered(self._true_rewards())
        best = self.axis.name_of(int(rewards.argmax()))
        return [
            played,
            f"Your regret is {yours}, and Thompson sampling's is {theirs}.",
            f"The best action{self._where} is {best}, at {number(rewards.max())} a round.",
        ]

    @property
    def _prize(self) -> str:
        reward = self._match.problems.model.given_reward
        if reward is None:
            return f"the highest mean of {self._schema.outcomes[0].name!r}"
        return f"the highest {reward.name!r}" if reward.name else "the highest reward"

    @property
    def _where(self) -> str:
        """The truth is shown for one context: that of the next round."""
        return f" where {listing(self._match.context)}" if self._match.context else ""

    def table(self) -> pd.DataFrame:
        """Give each action a line, or else the latest rounds."""
        if not self.is_listed:
            latest = self.history().tail(_LATEST_ROUNDS)
            return latest.set_axis(latest.index + 1).rename_axis("latest rounds")
        match, count = self._match, self._encoded.count
        chosen = np.array([played.position for played in match.rounds], dtype=int)
        table = pd.DataFrame({"your pulls": np.bincount(chosen, minlength=count)})
        for column in (column for column in self._schema.outcomes if not column.shape):
            outcomes = pd.Series(self._rows()[:, column.start])
            if not column.labels:
                table[f"mean of {column.name}"] = outcomes.groupby(chosen).mean()
            elif len(column.labels) <= _MOST_SHARES:
                for code, label in enumerate(column.labels):
                    table[f"share of {label}"] = (outcomes == code).groupby(chosen).mean()
        if match.result is not None:
            rivals = match.result["index"].sel(policy=RIVAL).values.ravel()
            table[f"true expected reward{self._where}"] = self._true_rewards()
            table[f"{RIVAL}'s pulls"] = np.bincount(rivals, minlength=count)
        return table.set_axis(self.names())

    def draw(self, figure: Figure) -> np.ndarray:
        """Draw the outcomes and, once they are revealed, the truth and the regret."""
        count, (width, height) = 1 if self._match.result is None else 3, _PANEL_INCHES
        figure.set_size_inches(count * width, height)
        panels = figure.subplots(1, count, squeeze=False)[0]
        self._draw_outcomes(panels[0])
        if self._match.result is None:
            return panels
        truth, rewards = panels[1], self.axis.ordered(self._true_rewards())
        draw_function(truth, self.axis, rewards, color="black")
        truth.plot(self.axis.x[rewards.argmax()], rewards.max(), "*", color="tab:green", ms=12)
        self._label_actions(truth)
        truth.set(title=plain(f"The truth{self._where}"), ylabel="expected reward")
        plot_regret(self._match.result, ax=panels[2], band=None).set_title("What it cost")
        return panels

    def _draw_outcomes(self, ax: Axes) -> None:
        """Draw the first outcome that is one number a row, or else the rounds' numbers."""
        axis, rows = self.axis, self._rows()
        places = self._places(rows)
        column = next((each for each in self._schema.outcomes if not each.shape), None)
        heights = np.arange(len(rows)) if column is None else rows[:, column.start]
        spread = places if axis.is_curve else side_by_side(places)
        ax.plot(spread[:-1], heights[:-1], "o", color="0.35", alpha=0.5, markersize=4)
        ax.plot(spread[-1:], heights[-1:], "o", color="tab:red")
        if not axis.is_curve and len(axis.x) <= MOST_COUNTS:
            draw_counts(ax, axis, places)
        if column is None or column.is_integer:
            name_ticks(ax.yaxis, column.labels if column else ())
        self._label_actions(ax)
        ax.set(
            title="What you saw, the latest in red",
            ylabel=plain(column.name) if column else "round",
        )

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """Return where each round's action lies on the axis, whatever its context was."""
        return self.axis.places(np.where(self._encoded.is_filled, rows, self._first.row))

    def _label_actions(self, ax: Axes) -> None:
        x = self.axis.x
        margin = 0.03 * np.ptp(x) if self.axis.is_curve else 0.5
        if not self.axis.is_curve:
            name_ticks(ax.xaxis, self.axis.labels)
        ax.set(xlabel=plain(self.axis.name), xlim=(x[0] - margin, x[-1] + margin))

    def _true_rewards(self) -> np.ndarray:
        """Return the expected reward of each row of the axis's grid, in the present context."""
        grid = self.axis.grid
        return self._match.environment.objective(grid, self._match.context)(grid.examples())

    def _rows(self) -> np.ndarray:
        """Return the rounds as the model's rows. Each round is encoded once."""
        rows, actions = [self._known_rows], self._match.actions
        for each in self._match.rounds[len(self._known_rows) :]:
            seen = Observation(
                actions, dict(each.action), each.position, each.context, each.outcome
            )
            rows.append(self._reader.rows(seen))
        self._known_rows = np.concatenate(rows)
        return self._known_rows
