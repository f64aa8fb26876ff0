"""Resume a stored experiment's sampler from its checkpoint, and keep that checkpoint fresh."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pmbandit.errors import DataError, PMBanditError, SamplerError, SamplerWarning, warn
from pmbandit.log.ledger import Log
from pmbandit.log.stores.shared import SharedStore
from pmbandit.rows.compression import GrowingRows
from pmbandit.samplers import saving
from pmbandit.state import State

UNFIT = (
    "The rows at fault are in the log, which can still be read. Find them in bandit.decisions, and "
    "mend them with retract() or tell_table(correct=True), or use a model that explains them."
)


def resumed(state: State, store: SharedStore, saved: Log, extra: Any, now: float) -> State:
    """Give a state without rows the chain that was saved beside the checkpoint, if it fits."""
    if state.posterior.span is not None:
        return state
    is_past = extra and (not state.counting.is_timed or extra["now"] <= now)
    if is_past and state.log.archive.updates == saved.updates:
        with suppress(DataError):
            if warm := _restored(state, saved, extra):
                return warm
    if saved.updates and (extra is None or extra["chain"]):
        store.doubt_checkpoint()
    return state


def warmed(state: State, now: float, rng: np.random.Generator) -> State:
    """Catch up with a log that has just been opened. If that fails, it must still be mendable."""
    try:
        return state.learnt(now, rng)
    except (DataError, SamplerError) as error:
        warn(f"No decision can be made from this log yet. {error} {UNFIT}", SamplerWarning)
        return state


def checkpointed(state: State, store: Any, now: float, rng: np.random.Generator) -> State:
    """Store a checkpoint, and return the same state with its events in the archive."""
    try:
        state = state.learnt(now, rng)
    except PMBanditError:
        return state
    log, posterior = state.log.archived(), state.posterior

    counted = state.counted._replace(redatings=())  # The archive's times are the right ones.

    def extra() -> Any:
        if state.posterior.span is not None:
            return None
        chain = saving.saved(posterior.state, posterior.plan.sampler, posterior.rows.table)
        return {"now": state.counted.now, "chain": chain}

    store.save(log, state.log.archive.decisions + state.log.archive.updates, extra)
    return state._replace(log=log, committed=log.mark(), counted=counted)


def _restored(state: State, log: Log, extra: Mapping[str, Any]) -> State | None:
    """Give the saved chain the rows that it was for, if it is still right for them."""
    if not extra["chain"]:
        return None
    model, plan, *_ = posterior = state.posterior
    rows, _, _, moment = state.counting.everything(log, extra["now"])
    known = GrowingRows.empty(model.schema).extended(rows, None)
    chain = saving.restored(extra["chain"], model, plan.sampler, known.table)
    return chain and state._replace(
        posterior=posterior._replace(rows=known, state=chain), counted=moment
    )
