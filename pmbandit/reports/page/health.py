"""Whether the data and the draws behind a report can be trusted."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from pmbandit.errors import SamplerWarning
from pmbandit.log.archive import NONE
from pmbandit.log.deadline import statuses, suspicion
from pmbandit.reports.page.findings import Findings

_WORDS = {
    "pending": "are waiting for an outcome",
    "partial": "are waiting for a further one",
    "expired": "took a deadline's default",
    "late": "had one reported after its deadline",
    "closed": "are closed",
}
_MANY_DOUBTS = 0.05


def health(found: Findings, warned: Mapping[str, type[Warning]]) -> list[tuple[bool, str]]:
    """Return sentences, each with whether it is good news. `warned` has the report's warnings."""
    state, lines = found.sources.state, found.lines
    lines = lines[np.unique(lines["id"], return_index=True)[1]]
    counts = Counter(statuses(lines, state.counting.waits, found.sources.now).tolist())
    parts = [f"{np.sum(lines['arrival'] != NONE):,} had an outcome reported"]
    parts += [f"{counts[name]:,} {words}" for name, words in _WORDS.items() if counts[name]]
    checks = [(True, f"Of {len(lines):,} decisions, {', '.join(parts)}.")] * bool(len(lines))
    if found.outcomes:
        checks.append((True, f"The figures rest on {found.outcomes:,} rows of outcomes."))
    else:
        checks.append((False, "No outcome counts yet, so every figure is the prior's."))
    bias = suspicion(state.log.schema, found.lines, state.counting.waits)
    checks += [(False, message) for message in dict.fromkeys([*warned, bias]) if message]
    if doubts := int(lines["is_doubtful"].sum()):
        message = f"{doubts:,} decisions came from draws that may not have followed the posterior."
        checks.append((doubts < _MANY_DOUBTS * len(lines), message))
    if SamplerWarning not in warned.values():
        sampler = type(state.posterior.sampler[0]).__name__
        checks.append((True, f"The draws behind this report, by {sampler}, passed their checks."))
    return checks
