"""Test an outcome's level, spread, tails, skew and zeros, over all rows together."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pmbandit.reports.check.findings import Finding, Profile
from pmbandit.reports.check.residuals import BAND, HISTOGRAM_EDGES, Residuals
from pmbandit.reports.check.scores import two_sided
from pmbandit.wording import number, percent

_BIN_NAMES = [
    f"< {high:g}"
    if low == -np.inf
    else f"> {low:g}"
    if high == np.inf
    else f"{(low + high) / 2:.1f}"
    for low, high in pairwise(HISTOGRAM_EDGES)
]


def shape_findings(residuals: Residuals) -> Iterator[Finding]:
    name, profile = residuals.name, _histogram(residuals)
    for test, scores in residuals.scores.items():
        z = float(scores.total().z())
        if test == "level":
            observed, expected = residuals.means(slice(None))
            symptom = f"Over all rows, {name!r} {residuals.contrast(slice(None))}."
            is_visible = residuals.is_visibly_off(slice(None))
            remedy = "Move the priors towards that level, or add an intercept that all rows share."
        else:
            observed, expected = residuals.statistics[test]
            is_visible = bool((observed - expected) * np.sign(z) > 0.05 * expected)
            symptom = _symptom(test, name, observed, expected, z > 0)
            remedy = _remedy(test, residuals.outcome.is_integer, z > 0)
        yield Finding(
            test,
            name,
            two_sided(z),
            "all rows",
            observed,
            expected,
            symptom,
            remedy,
            profile,
            is_visible,
        )


def _symptom(test: str, name: str, observed: float, expected: float, is_high: bool) -> str:
    if test == "spread":
        return (
            f"Over all rows, {name!r} varies {'more' if is_high else 'less'} than the model "
            f"allows: its sd about the predictions is {number(observed, 2)}, where the model "
            f"expects {number(expected, 2)}."
        )
    shares = f"in {percent(observed)} of the rows, where the model expects {percent(expected)}."
    if test == "tails":
        return (
            f"The tails of {name!r} are {'heavier' if is_high else 'lighter'} than the model's: "
            f"it is within half an sd of its prediction {shares}"
        )
    if test == "skew":
        return f"The skew of {name!r} is not the model's: it is below its prediction {shares}"
    return f"The value of {name!r} is 0 {shares}"


def _remedy(test: str, is_count: bool, is_high: bool) -> str:
    if test == "zeros":
        return "Give the zeros a parameter of their own, with a zero-inflated or hurdle likelihood."
    if is_count and (is_high or test == "skew"):
        return "Allow for overdispersion, as pm.NegativeBinomial and pm.BetaBinomial do."
    if is_count:
        return "Use a likelihood with less spread, such as pm.Binomial or pm.OrderedLogistic."
    if test == "spread":
        return "Give the noise's scale a wide prior, and add any term that the mean lacks."
    if test == "skew":
        return "Use a likelihood with that skew, such as pm.Gamma, pm.LogNormal or a hurdle model."
    if is_high:
        return "Use a likelihood with heavy tails, such as pm.StudentT, or mend any mistyped rows."
    return "Use a likelihood that suits the outcome's range, or a mixture."


def _histogram(residuals: Residuals) -> Profile:
    count = len(residuals.observed)
    if residuals.histogram is None:
        return residuals.profile(np.zeros(count, dtype=int), lambda _: "all rows", "")
    observed, expected = residuals.histogram
    reach = BAND * np.sqrt(expected * (1 - expected) / count)
    across = f"{residuals.name} less its prediction, in sds"
    lower, upper = np.maximum(expected - reach, 0), expected + reach
    return Profile(across, "share of the rows", _BIN_NAMES, observed, expected, lower, upper)
