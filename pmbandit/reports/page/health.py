"""What the report says of the log and the sampler. The model's own check is apart from this."""

from collections import Counter
from numbers import Real

import numpy as np

from pmbandit.log.archive import NONE
from pmbandit.log.deadline import statuses, suspicion
from pmbandit.reports.names import values_name
from pmbandit.reports.page.findings import Findings
from pmbandit.rules.safety.fallback import is_safest, named_fallback
from pmbandit.wording import duration, percent, quoted, shown

_WORDS = {
    "pending": "are waiting for an outcome",
    "partial": "have only some of their outcomes",
    "expired": "took a deadline's default",
    "closed": "are closed",
}
_MANY_DOUBTS = 0.05


def health(found: Findings) -> list[tuple[bool, str]]:
    """Return sentences, each with whether it is free of bad news."""
    state, lines = found.experiment.state, found.lines
    lines = lines[np.unique(lines["id"], return_index=True)[1]]
    counts = Counter(statuses(lines, state.counting.waits, found.experiment.now).tolist())
    told = np.sum(lines["arrival"] != NONE)
    parts = [f"{told:,} had an outcome reported"] if told else []
    if counts["late"]:
        parts[0] += f" ({counts['late']:,} of them after the deadline)"
    parts += [f"{counts[name]:,} {words}" for name, words in _WORDS.items() if counts[name]]
    notes = [(True, f"Of {len(lines):,} decisions, {', '.join(parts)}.")] if len(lines) else []
    if found.outcomes:
        notes.append((True, f"The figures rest on {found.outcomes:,} rows of outcomes."))
    else:
        notes.append((False, "No outcome counts yet, so every figure is the prior's."))
    if bias := suspicion(state.log.schema, found.lines, state.counting.waits):
        notes.append((False, bias))
    notes += [
        (False, f"{each.cause} {each.remedy}")
        for each in found.judge.readings
        if each.is_about_zeros
    ]
    if foreign := state.log.further_values(found.experiment.model.schema):
        notes.append((False, f"The rows with {foreign}, which the model lacks, are left out."))
    if fallbacks := int(lines["is_fallback"].sum()):
        message = (
            f"In {fallbacks:,} decisions no action met the guardrails, so a fallback was taken."
        )
        notes.append((False, message))
    if doubts := int(lines["is_doubtful"].sum()):
        message = f"{doubts:,} decisions came from draws that may not have followed the posterior."
        notes.append((doubts < _MANY_DOUBTS * len(lines), message))
    if approximate := int(lines["is_approximate"].sum()):
        message = f"{approximate:,} decisions came from an approximate sampler. This page does not."
        notes.append((True, message))
    if doubt := found.experiment.draws.doubt:
        notes.append((False, doubt))
    else:
        message = "The sampler reported no numerical trouble. That says nothing of the model's fit."
        notes.append((True, message))
    return notes


def terms(found: Findings) -> list[str]:
    """Return a sentence on each setting that decides what counts or what may be chosen."""
    state, reward = found.experiment.state, found.experiment.model.given_reward
    sentences = [f"Reward: {reward.name!r}."] if reward is not None and reward.name else []
    for wait in state.counting.waits:
        text = f"{wait.column.name!r} counts for {duration(wait.seconds)} after each decision"
        if not np.isnan(wait.default).any():
            text += f", and is {shown(wait.default)} if nothing is reported by then"
        late = "replaces that" if wait.counts_late else "is ignored"
        sentences.append(f"Deadline: {text}. A later report {late}.")
        if wait.steps:
            sentences[-1] += (
                f" The model learns before that, in steps of {duration(wait.steps.seconds)}, so "
                "its figures foresee outcomes that are still to come."
            )
    if span := state.posterior.span:
        length = duration(span.length) if span.is_time else f"{span.length:,g} rows"
        rule = "A row's weight halves every" if span.is_half_life else "Rows count for the latest"
        sentences.append(f"Drift: {rule.lower()} {length}.")
    if isinstance(floor := state.setup.settings.floor, Real):
        sentences.append(f"Floor: each action has a chance of at least {percent(float(floor))}.")
    elif floor is not None:
        sentences.append("Floor: actions have least chances of their own.")
    sentences += [f"Guardrail: {each}." for each in found.experiment.constraints]
    if found.experiment.constraints:
        sentences.append(f"If no action meets the guardrails, {_last_resort(found)}.")
    return sentences


def _last_resort(found: Findings) -> str:
    fallback, actions = found.experiment.state.setup.settings.fallback, found.contest.offered
    if fallback is None:
        return "no decision is made"
    if is_safest(fallback):
        return "the likeliest to meet them is taken"
    if (named := named_fallback(fallback, actions)) is None or actions.set.several:
        return "a fixed fallback is taken"
    row = actions.rows(named, actions.blank)[0]
    return f"{quoted(values_name([*actions.columns.values()], row))} is taken"
