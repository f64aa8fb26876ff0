"""Predictors: how the parameters and the column `x` give a row's value `f`.

Each takes the scales of `x` and of `f`, and gives its parameters the scales that follow.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytensor.tensor as pt
from scipy import special

from tests.generated.chance import pick
from tests.generated.priors import Slot

NUMPY = SimpleNamespace(exp=np.exp, sin=np.sin, sigmoid=special.expit)


@dataclass(frozen=True, eq=False)
class Predictor:
    """`formula` is an expression in `x` and the slots, or None for one parameter an arm."""

    formula: str | None
    slots: list[Slot]
    column: Literal["signed", "positive", "steps", "arms"] = "signed"
    is_periodic: bool = False

    @property
    def text(self):
        return self.formula or f"[{', '.join(slot.name for slot in self.slots)}][x]"

    def numeric(self, theta, x):
        """Evaluate on rows `x`, where each parameter is a number or a column of numbers."""
        if self.formula is None:
            return sum(theta[slot.name] * (x == arm) for arm, slot in enumerate(self.slots))
        return self._evaluate(NUMPY, theta, x)

    def symbolic(self, theta, x):
        if self.formula is None:
            return pt.stack([theta[slot.name] for slot in self.slots])[x]
        return self._evaluate(pt, theta, x)

    def _evaluate(self, library, theta, x):
        functions = {name: getattr(library, name) for name in vars(NUMPY)}
        return eval(self.formula, functions, {**theta, "x": x})


def _real(**scales):
    return [Slot(name, "real", scale) for name, scale in scales.items()]


def _positive(**scales):
    return [Slot(name, "positive", scale) for name, scale in scales.items()]


def _arms(kind, scale):
    slots = [Slot(name, kind, scale) for name in "abc"]
    return {Predictor(None, slots[:count], "arms"): 3 for count in (1, 2, 3)}


def _linear(x, f):
    return {
        Predictor("b * x", _real(b=f / x)): 6,
        Predictor("a + b * x", _real(a=f, b=f / x)): 8,
        Predictor("a + b * x", _real(a=f, b=f / x), "positive"): 5,
        Predictor("a + b * x + c * x**2", _real(a=f, b=f / x, c=f / x**2), "positive"): 4,
        Predictor("a - b * x", _real(a=f) + _positive(b=f / x), "positive"): 3,
    }


def _products(x, f):
    return {
        Predictor("a * b * x", _real(a=1, b=f / x)): 1.5,
        Predictor("a + s * z * x", _real(a=f, z=1) + _positive(s=f / x)): 1.5,
        Predictor("b * (x - c)", _real(b=f / x, c=x)): 2,
        Predictor("(x - c) / s", _real(c=x, s=x / f)): 1,
        Predictor("(x - c) / s", _real(c=x) + _positive(s=x / f)): 1.5,
        Predictor("b**2 * x", _real(b=(f / x) ** 0.5)): 1,
        Predictor("a - b * (x - c)**2", _real(a=f, c=x) + _positive(b=f / x**2)): 2,
        Predictor(f"{f / x**2:.3g} * (x - c)**2", _real(c=x)): 1,
    }


def _curves(x, f):
    return {
        Predictor("a * x / (k + x)", _real(a=f) + _positive(k=x), "positive"): 2,
        Predictor("a * exp(-k * x)", _real(a=f) + _positive(k=1 / x), "positive"): 2,
        Predictor("a + b * exp(-k * x)", _real(a=f, b=f) + _positive(k=1 / x), "positive"): 1.5,
        Predictor("a * sigmoid(b * (x - c))", _real(a=f, b=2 / x, c=x)): 1.5,
        Predictor(f"a * exp(-((x - c) / {x / 2:g})**2)", _real(a=2 * f, c=x)): 2,
        Predictor(f"{f:g} * sin(w * x)", _real(w=2 / x), is_periodic=True): 1,
        Predictor("a * sin(w * x)", _real(a=f) + _positive(w=2 / x), is_periodic=True): 1,
        Predictor(f"a * sin(x / {x / 2:g} + p)", _real(a=f, p=1.5), is_periodic=True): 1,
    }


def _switches(x, f):
    on = Slot("on", "switch")
    return {
        Predictor("on * b * x", [on, *_real(b=f / x)]): 1.5,
        Predictor("a + on * b * x", [on, *_real(a=f, b=f / x)]): 1.5,
        Predictor("b * (x > k)", [Slot("k", "level"), *_real(b=f)], "steps"): 1.5,
    }


def _positive_curves(x, f):
    return {
        Predictor("b * x", _positive(b=f / x), "positive"): 2,
        Predictor("a + b * x", _positive(a=f, b=f / x), "positive"): 2,
        Predictor("a * x / (k + x)", _positive(a=f, k=x), "positive"): 2,
    }


def choose_predictor(kind, x_scale, f_scale, most, rng):
    """Return a predictor with at most `most` parameters, whose values are of the given kind."""
    groups = {"real": [_linear, _products, _curves, _switches], "positive": [_positive_curves]}
    weights = _arms(kind, f_scale)
    for group in groups.get(kind, []):
        weights |= group(x_scale, f_scale)
    return pick(rng, {key: weight for key, weight in weights.items() if len(key.slots) <= most})
