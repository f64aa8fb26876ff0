"""Start an experiment, or open a stored one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pmbandit.core import Core
from pmbandit.log import clock
from pmbandit.log.events import Configured, Observed
from pmbandit.log.ledger import Log
from pmbandit.log.stores.database import Database
from pmbandit.log.stores.memory import MemoryStore
from pmbandit.log.stores.protocol import Passed
from pmbandit.log.stores.shared import SharedStore
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.posterior import Posterior
from pmbandit.problem import Problems
from pmbandit.resuming import resumed
from pmbandit.samplers.kernels.precompile import start_precompiling
from pmbandit.settings import Setup
from pmbandit.stored_settings import Follower, stored_option


def compiled_for(
    model: Any, given: Mapping[str, Any], database: Database | None
) -> tuple[CompiledModel, dict[str, Any]]:
    """Compile a model with the given reward or else the log's. Return the options with that."""
    start_precompiling()
    reward = given.get("reward")
    if isinstance(model, CompiledModel):
        reward = model.given_reward
    elif "reward" not in given and database and (stored := database.settings()):
        reward = stored_option(stored, "reward")
    compiled = compile_model(model, reward)
    # An expression of pm.dims has been lowered by now.
    return compiled, {
        **given,
        "reward": reward if isinstance(reward, str) else compiled.given_reward,
    }


@dataclass(frozen=True, kw_only=True)
class Opening:
    """The arguments of `Bandit`, once they have been read."""

    model: CompiledModel
    problems: Problems
    given: Mapping[str, Any]
    """The settings that were not left out."""
    reconfigure: bool
    sampler: Any
    optimizer: Optimizer | None
    history: Sequence[Observed]
    now: float
    rng: np.random.Generator

    def in_memory(self) -> Core:
        setup = self._follower("").setup_for(None)
        log = Log(self.model.schema)
        log.began = self.now
        core = Core(log, MemoryStore(self.model), setup, self._prior(setup), self.rng)
        core.record(lambda *_: self.history, lambda: self.now)
        return core

    def stored(
        self, database: Database, fill: Mapping[str, Any], *, has_own_clock: bool
    ) -> tuple[Core, Passed | None]:
        """Return a log with all its events, and a posterior that has yet to catch up.

        If the checkpoint is this very model's, return its latest pass of the check too.
        """
        store = SharedStore(self.model, database)
        given_actions = self.problems.default.set if self.problems.default else None
        if self.reconfigure:
            database.require_writable()
        if database.is_blank():
            settings = self.in_memory().state.setup.settings  # Refused rows are not stored.
            first = Configured(self._follower("").written(settings), self.now)
            store.create([first, *self.history], given_actions)
        log, extra = store.open(fill)
        saved, log = log.archived(), store.read(log)
        seed = [np.empty((0, log.schema.width)), *(event.rows for event in self.history)]
        store.require_fit(log, np.vstack(seed))
        if given_actions is None:
            self.problems.adopt(store.usual_actions())

        follower = self._follower(database.name)
        setup = follower.setup_for(log.settings, may_differ=self.reconfigure)
        prior = self._prior(setup)
        if setup.counting.is_timed and not has_own_clock:
            clock.require_in_step(store.time())
        firsts = store.keep_columns()
        if usual := self.problems.default:
            store.keep_actions(usual.set)
        while self.reconfigure and setup.stored is None:
            start, event = log.mark(), Configured(follower.written(setup.settings), self.now)
            log.append(event)
            store.append(log, start, [event], os.urandom(8), partial(_has, log, start.settings))
            log = store.read(log)
            setup = follower.setup_for(log.settings, may_differ=True)
            prior = self._prior(setup)
        setup.counting.begin(firsts)
        core = Core(log, store, setup, prior, self.rng, follower)
        core.state = resumed(core.state, store, saved, extra, self.now)
        is_same_model = core.state.posterior is not prior
        return core, store.last_pass() if is_same_model else None

    def _follower(self, log_name: str) -> Follower:
        return Follower(self.model, self.problems, self.optimizer, self.given, log_name)

    def _prior(self, setup: Setup) -> Posterior:
        return Posterior.of(self.model, self.sampler, setup.settings.span)


def _has(log: Log, settings: Any) -> bool:
    return log.settings is settings
