"""A player's rounds against a hidden truth, and then Thompson sampling's on the same luck."""

from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import xarray as xr

from pmbandit.errors import DataError, SamplerWarning, warn
from pmbandit.evaluation.simulation.dataset import as_dataset
from pmbandit.evaluation.simulation.offers import Offers
from pmbandit.evaluation.simulation.records import Played, as_arrays
from pmbandit.evaluation.simulation.scenario import Scenario, Stream
from pmbandit.evaluation.simulation.scoring import RegretMeter
from pmbandit.evaluation.simulation.trial import Progress, Run, Trial, play_run
from pmbandit.policies import Observation, Thompson
from pmbandit.problem import Problems

PLAYER, RIVAL = "you", "Thompson sampling"


class Match:
    """One trial of a simulation, whose rounds are played one call at a time."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._streams = scenario, partial(scenario.stream, 0)
        self.problems = Problems(scenario.model, scenario.actions)
        self.environment, doubt = scenario.draw_environment(0)
        if doubt:
            warn(f"The draw of the truth was doubtful. {doubt}", SamplerWarning)
        rngs = self._streams(Stream.ACTIONS), self._streams(Stream.CONTEXTS)
        self._offers = Offers(scenario.model, scenario.actions, scenario.contexts, *rngs)
        self._meter = RegretMeter(
            self.environment, self._streams, None, (), is_steady=self._offers.is_steady
        )
        self.rounds: list[Played] = []
        self.result: xr.Dataset | None = None
        """What `simulate` would return, once the truth has been revealed."""
        self._begin_round()
        # A trial round refuses a missing context or an incomplete truth before the first pull.
        rng = np.random.default_rng(0)
        self.environment.outcomes((self.actions, self.context, self.actions.sample(rng)), 1, rng)

    def _begin_round(self) -> None:
        self.actions, self.context = self._offers.next_round()
        self.environment.begin(len(self.rounds), self._offers.context_position)

    def pull(self, action: Any) -> None:
        if self.result is not None:
            raise DataError("The truth has been revealed. Start another game with pb.play.")
        encoded = self.problems.actions(None)
        first, *others = encoded.examples.values()
        if not others and first.dtype.kind in "OUT" and isinstance(action, Number):
            raise DataError(
                f"These actions have names, so {action} is not one of them. Give the name, as in "
                f"pull({str(first[0])!r})."
            )
        choice = encoded.located(action, "pull")
        best, earned, outcome = self._meter.measure(self.actions, self.context, choice)
        played = Played(best, earned, choice.index, choice.action, self.context, outcome, {})
        self.rounds.append(played)
        if self._offers.past is not None:
            self._offers.past.add(
                Observation(self.actions, choice.action, choice.index, self.context, outcome)
            )
        self._begin_round()

    def reveal(self) -> xr.Dataset:
        """End the match, and let Thompson sampling play as many rounds."""
        if self.result is None:
            if not self.rounds:
                raise DataError("Nothing has been played yet. Call pull at least once first.")
            self.result = self._with_rival()
        return self.result

    def _with_rival(self) -> xr.Dataset:
        # The player has no policy. Only its name is read.
        policies = dict.fromkeys((PLAYER, RIVAL), Thompson())
        scenario = replace(self._scenario, horizon=len(self.rounds), policies=policies)
        runs = [
            Run(as_arrays(self.rounds, scenario.record, scenario.model.schema)),
            play_run(scenario, policies[RIVAL], self.environment, self._streams, Progress()),
        ]
        return as_dataset(scenario, [Trial(0, self.environment.truth, runs)])
