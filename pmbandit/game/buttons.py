"""Play a match with the mouse, in a notebook that has ipywidgets."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import ipywidgets
from matplotlib.figure import Figure

from pmbandit.game.board import Board
from pmbandit.game.match import Match
from pmbandit.progress import directly


class Buttons:
    """Controls above the board. `widget` holds them all."""

    def __init__(self, match: Match, board: Board) -> None:
        self._match, self._board = match, board
        self._text = ipywidgets.HTML()
        self._text.add_class("jp-RenderedHTMLCommon")  # Jupyter's own style for tables.
        self._picture = ipywidgets.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        self._pulls = self._pull_controls()
        self._reveal = self._button("Reveal the truth", match.reveal, button_style="warning")
        controls = ipywidgets.HBox([*self._pulls, self._reveal], layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([controls, self._text, self._picture])
        self.refresh()

    def refresh(self) -> None:
        """Show the match as it now stands."""
        is_over = self._match.result is not None
        for control in self._pulls:
            control.disabled = is_over
        self._reveal.disabled = is_over or not self._match.rounds
        self._text.value = self._board.html()
        # A figure that pyplot does not know of is not shown a second time below the cell.
        figure, png = Figure(layout="constrained"), BytesIO()
        self._board.draw(figure)
        figure.savefig(png, format="png")
        self._picture.value = png.getvalue()

    def _pull_controls(self) -> list[Any]:
        """Return a button for each of a few actions, or else a way to pick one and a button."""
        match, grid = self._match, self._board.axis.grid
        options = [(name, grid.row(place).action) for place, name in enumerate(self._board.names())]
        if self._board.is_listed:
            return [
                self._button(name, lambda action=action: match.pull(action))
                for name, action in options
            ]
        kind = ipywidgets.SelectionSlider if self._board.axis.is_curve else ipywidgets.Dropdown
        picker = kind(options=[(name, place) for place, (name, _) in enumerate(options)])
        return [picker, self._button("Pull", lambda: match.pull(options[picker.value][1]))]

    def _button(self, label: str, act: Callable[..., Any], **style: Any) -> Any:
        def clicked(_: Any) -> None:
            try:
                with directly():
                    act()
            except Exception as error:
                # A notebook shows nothing of an error in a callback.
                self._text.value = self._board.html(f"{type(error).__name__}: {error}")
                raise
            self.refresh()

        button = ipywidgets.Button(description=label, layout={"width": "auto"}, **style)
        button.on_click(clicked)
        return button
