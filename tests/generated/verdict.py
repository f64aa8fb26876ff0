"""Play a case, and say whether its draws were right."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

import pmbandit as pb
from tests.generated.case import stacked
from tests.generated.comparison import Figure, compare, limit
from tests.generated.play import Player, effort_for
from tests.generated.quadrature import NotConverged

RIGHT, FLAGGED, REFUSED, CRASHED, WRONG = "right", "flagged", "refused", "crashed", "silently wrong"
VERDICTS = (RIGHT, FLAGGED, REFUSED, CRASHED, WRONG)


@dataclass(frozen=True)
class Finding:
    """A verdict with its reason. `flagged` counts the draws that came with a warning."""

    verdict: str
    reason: str = ""
    figures: list[Figure] = field(default_factory=list)
    threshold: float = np.inf
    flagged: int = 0
    trace: str = ""

    def table(self):
        lines = [f"{'!' if _fails(f, self.threshold) else ' '} {f}" for f in self.figures]
        return "\n".join([*lines, f"|z| may reach {self.threshold:.1f}", self.trace]).rstrip()


def judge(case, *, models=1, sampler="auto", looks_again=False):
    """Return the `Finding` for one case in a run of `models`, which share one false-alarm rate.

    A warning excuses only the draw that it comes with, so wrong draws among the others outrank it.
    With `looks_again`, draws that fail are scored against the case's finer oracle.
    """
    playing, scoring = np.random.default_rng(case.key).spawn(2)
    player, samples, error = Player(case, sampler, playing), [], None
    try:
        for sample in player.samples(effort_for(case)):
            samples.append(sample)
    except Exception as caught:
        error = caught
    figures = _figures(samples, case.oracle, scoring)
    threshold = limit(len(figures), models)
    if looks_again and case.finer_oracle and any(_fails(f, threshold) for f in figures):
        with suppress(NotConverged):
            figures = _figures(samples, case.finer_oracle(), scoring)
    failures = [figure for figure in figures if _fails(figure, threshold)]
    trace = "".join(traceback.format_exception(error)) if error else ""
    return Finding(*_decide(failures, error, player), figures, threshold, player.flagged, trace)


def _figures(samples, oracle, rng):
    figures = []
    for name, thetas, is_trusted, is_series in samples:
        scores = oracle.scores(stacked(thetas), rng)
        figures += compare(name, scores, is_trusted, oracle.effective_size, is_series=is_series)
    return figures


def _fails(figure, threshold):
    return not abs(figure.z) < threshold  # NaN fails too.


def _decide(failures, error, player):
    reasons = []
    if failures:
        worst = max(failures, key=lambda figure: abs(figure.z))
        reasons.append((WRONG, f"{worst}, the worst of {len(failures)}"))
    if error:
        verdict = REFUSED if isinstance(error, pb.PMBanditError) else CRASHED
        reasons.append((verdict, f"{type(error).__name__}: {error}".splitlines()[0]))
    if player.doubts:
        reasons.append((FLAGGED, f"{player.flagged} of {player.asks} flagged: {player.doubts[0]}"))
    return reasons[0][0] if reasons else RIGHT, "; ".join(text for _, text in reasons)
