"""Open a stored experiment from its checkpoint, and keep that checkpoint fresh."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from pmbandit.errors import DataError, PMBanditError, SamplerError, SamplerWarning, warn
from pmbandit.log.events import Observed
from pmbandit.log.ledger import Log
from pmbandit.log.stores.lines import NONSENSE
from pmbandit.log.stores.shared import SharedStore
from pmbandit.rows.compression import GrowingRows
from pmbandit.samplers import saving
from pmbandit.state import State

UNFIT = (
    "The rows at fault are in the log, which can still be read. Find them in bandit.decisions, and "
    "mend them with retract() or tell_table(correct=True), or use a model that explains them."
)


def reopened(
    state: State,
    store: SharedStore,
    history: Sequence[Observed],
    fill: Mapping[str, Any],
    now: float,
) -> State:
    """Return a blank state with a store's whole log. Its posterior has yet to catch up."""
    saved, extra = store.open(history, fill)
    log = store.read(saved)
    store.require_fit(log, np.vstack([np.empty((0, log.schema.width)), *(e.rows for e in history)]))
    state.counting.begin(store.keep_columns())
    is_past = extra and (extra["now"] <= now or not state.counting.is_timed)
    if is_past and log.archive is saved.archive and state.posterior.span is None:
        with suppress(*NONSENSE):
            if warm := _restored(state, saved, extra):
                return warm._replace(log=log)
    if saved.updates and state.posterior.span is None and (extra is None or extra["chain"]):
        store.doubt_checkpoint()
    return state._replace(log=log)


def warmed(state: State, now: float, rng: np.random.Generator) -> State:
    """Catch up with a log that has just been opened. If that fails, it must still be mendable."""
    try:
        return state.learnt(state.log, now, rng)
    except (DataError, SamplerError) as error:
        warn(f"No decision can be made from this log yet. {error} {UNFIT}", SamplerWarning)
        return state


def checkpointed(state: State, store: Any, now: float, rng: np.random.Generator) -> State:
    """Store a checkpoint, and return the same state with its events in the archive."""
    try:
        state = state.learnt(state.log, now, rng)
    except PMBanditError:
        return state
    log, (_, plan, rows, chain, _) = state.log.archived(), state.posterior

    def extra() -> Any:
        if state.posterior.span is not None:
            return None
        return {"now": state.counted.now, "chain": saving.saved(chain, plan.sampler, rows.table)}

    store.save(log, state.log.archive.decisions + state.log.archive.updates, extra)
    return state._replace(log=log, counted=state.counted._replace(log=log))


def _restored(state: State, log: Log, extra: Mapping[str, Any]) -> State | None:
    """Give the saved chain the rows that it was for, if it is still right for them."""
    if not extra["chain"]:
        return None
    model, plan, *_ = posterior = state.posterior
    rows, moment = attrgetter("rows", "moment")(state.counting.everything(log, extra["now"]))
    known = GrowingRows.empty(model.schema).extended(rows, None)
    chain = saving.restored(extra["chain"], model, plan.sampler, known.table)
    return chain and state._replace(
        posterior=posterior._replace(rows=known, state=chain), counted=moment
    )
