"""Recognise a `bambi.Model`, and keep its PyMC form for as long as it stays as it was."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

from pmbandit.model.functions.native import compiling

_known: WeakKeyDictionary[Any, tuple[bytes, Any]] = WeakKeyDictionary()


def is_formula_model(model: Any) -> bool:
    """Say whether it is a `bambi.Model`. Whoever has one has imported Bambi already."""
    return isinstance(model, getattr(sys.modules.get("bambi"), "Model", ()))


def pymc_form(model: Any) -> Any:
    """Return a PyMC model with a Bambi model's posterior, whose columns are its raw variables."""
    from pmbandit.model.adopt.formula_model import settings, translated

    with compiling():
        current = cloudpickle.dumps(settings(model))
        if model not in _known or _known[model][0] != current:
            _known[model] = current, translated(model)
        return _known[model][1]
