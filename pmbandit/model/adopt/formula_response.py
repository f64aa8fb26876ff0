"""A Bambi model's likelihood, on columns."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from bambi.backend.utils import get_distribution_from_likelihood, get_linkinv
from bambi.families import multivariate, univariate
from bambi.utils import get_aliased_name
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.adopt.formula_columns import Columns
from pmbandit.rows.labels import is_affirmative

ROWS = "__obs__"
_STATUSES = ("none", "left", "right")
_ORDINAL = (univariate.Cumulative, univariate.StoppingRatio)


def read_response(family: Any, term: Any, columns: Columns) -> dict[str, Any]:
    """Return the arguments of the likelihood that the formula's left side gives."""
    (component,) = term.term.components
    call: Any = getattr(component, "call", None)
    is_bounded = term.is_truncated or term.is_constrained
    is_plain = component.kind == "numeric" and not is_bounded and not term.is_censored
    if isinstance(family, multivariate.MultivariateFamily) or (is_plain and term.data.ndim > 1):
        raise ModelError(
            f"The response {term.name!r} has several values a row, which pmbandit cannot take from "
            "Bambi. Write the model in PyMC, with a likelihood for each outcome, pm.Multinomial or "
            "a pm.Potential."
        )
    if component.kind == "proportion":
        parts = dict(zip(("successes", "trials"), call.args, strict=False)) | call.kwargs
        observed, trials = (
            _number(parts[key], component, columns, "int64") for key in ("successes", "trials")
        )
        return {"observed": observed, "n": trials}
    if term.is_censored:
        return _censored(call.args, component, columns)
    if is_bounded:
        parts = dict(zip(("x", "lb", "ub"), call.args, strict=False)) | call.kwargs
        keys = {"x": "observed", "lb": "lower", "ub": "upper"}
        return {keys[key]: _number(node, component, columns) for key, node in parts.items()}
    if component.kind != "categoric":
        return {"observed": _number(call or component, component, columns)}
    name = getattr(call.args[0] if call else component, "name", "")
    if name not in columns.labels:
        raise ModelError(f"Put the categories of {term.name!r} in a column, and name that instead.")
    labels = columns.labels[name]
    if isinstance(family, univariate.Bernoulli):
        success = _success(term, name, labels)
        if len(labels) == 1 and labels[0] in (0, 1):
            labels = (type(success)(0), type(success)(1))
        if len(labels) != 2:
            return {"observed": pt.eq(columns.column(name), labels.index(success))}
        columns.labels[name] = (labels[1 - labels.index(success)], success)
        has_order = _named_success(term) is not None or is_affirmative(success)
    else:
        columns.labels[name] = tuple(component.levels)
        has_order = getattr(columns.data[name].dtype, "ordered", False) or (
            isinstance(family, _ORDINAL) and not isinstance(labels[0], str)
        )
    columns.column(name).tag.has_order = has_order
    return {"observed": columns.column(name)}


def _success(term: Any, name: str, labels: tuple[Any, ...]) -> Any:
    """Return a Bernoulli response's success. Of the numbers 0 and 1, that is 1 unless named."""
    if _named_success(term) is None and set(labels) <= {0, 1}:
        return type(labels[0])(1)
    for label in labels:
        if term.success in (str(label), label) or (term.success, label) in [("1", 1), ("0", 0)]:
            return label
    raise ModelError(f"{term.success!r} is not among the labels of {name!r}, {labels}.")


def _named_success(term: Any) -> str | None:
    return getattr(term.term.components[0], "reference", None)


def mend_response(family: Any, term: Any, data: pd.DataFrame) -> None:
    """Give a copy of a Bernoulli response the right flags, where its categories are not text.

    Bambi compares such categories with text, and so finds no row of a success that is named. If
    none is, it takes 0 for the success, although it takes 1 without the category dtype.
    """
    name = getattr(term.term.components[0], "name", "")
    if not (isinstance(family, univariate.Bernoulli) and term.categorical and name in data):
        return
    labels = tuple(sorted(set(data[name].tolist())))
    if not isinstance(labels[0], str):
        flags = (data[name] == _success(term, name, labels)).to_numpy(int)
        term.term = copy.copy(term.term)
        term.term.data = flags


def _censored(arguments: list[Any], component: Any, columns: Columns) -> dict[str, Any]:
    name = getattr(arguments[-1], "name", "")
    if len(arguments) != 2 or not set(columns.labels.get(name, [None])) <= set(_STATUSES):
        raise ModelError(
            f"Write the response as censored(time, status), with a column that holds {_STATUSES}. "
            "For intervals, write the model in PyMC, with a pm.Potential."
        )
    columns.labels[name] = _STATUSES
    observed, status = _number(arguments[0], component, columns), columns.column(name)
    return {
        "observed": observed,
        "lower": pt.switch(pt.eq(status, _STATUSES.index("left")), observed, -np.inf),
        "upper": pt.switch(pt.eq(status, _STATUSES.index("right")), observed, np.inf),
    }


def _number(node: Any, component: Any, columns: Columns, dtype: str = "float64") -> Any:
    if not columns.names_in(node):
        return node.eval(columns.data, component.env)
    if hasattr(node, "name"):
        return columns.numbers(node.name, dtype)
    return columns.evaluated(node, component).values.astype(dtype)


def observe(spec: Any, term: Any, predictors: dict[str, Variable], given: dict[str, Any]) -> None:
    """Add the likelihood and its parameters to the current model, as the built `spec` has them."""
    family, backend, name = spec.family, spec.backend, get_aliased_name(term)
    options = {key: part.output for key, part in backend.constant_components.items()}
    options |= {"observed": np.asarray(term.data), "dims": (ROWS,)}
    for key, predictor in predictors.items():
        if isinstance(family, univariate.Categorical):  # Its own hook pins the number of rows.
            predictor = pt.concatenate([pt.zeros_like(predictor[:, :1]), predictor], axis=1)
        elif key == family.likelihood.parent and hasattr(family, "transform_backend_eta"):
            predictor = family.transform_backend_eta(predictor, options)
        options[key] = get_linkinv(family.link[key], backend.INVLINKS)(predictor)
    shown = {key: options[key] for key in predictors}
    if hasattr(family, "transform_backend_kwargs"):
        options = family.transform_backend_kwargs(options)
    if isinstance(family, _ORDINAL):
        shown["p"] = options["p"]  # The chance of each level, as Bambi predicts it.
    for key, value in shown.items():
        label = get_aliased_name(backend.distributional_components[key].component)
        pm.Deterministic(label, value, dims=(ROWS, f"{name}_dim")[: value.ndim])
    distribution = get_distribution_from_likelihood(family.likelihood)
    if term.is_censored or term.is_truncated or term.is_constrained:
        del options["observed"], options["dims"]
        bounded = pm.Censored if term.is_censored else pm.Truncated
        rv = bounded(name, distribution.dist(**options), dims=ROWS, **given)
        rv.tag.truncates_data_only = term.is_truncated
    else:
        distribution(name, **options | given)
