"""Translate a Bambi model: its own priors and family, on predictors that read raw columns."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from bambi.utils import get_aliased_name
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.adopt import formula_hsgp
from pmbandit.model.adopt.formula_columns import Columns
from pmbandit.model.adopt.formula_priors import carry, uncentred
from pmbandit.model.adopt.formula_response import ROWS, mend_response, observe, read_response
from pmbandit.model.adopt.tracing import as_matrix
from pmbandit.model.graphs.basic import Interpreted, reads, substitute
from pmbandit.model.meaning.parameters import initial_point


def settings(spec: Any) -> list[Any]:
    """Return what a user can change in a Bambi model after making it."""
    parts = [*_parts(spec).values(), _response(spec), *_terms(spec)]
    keys = ("prior", "alias", "hyperprior_alias")
    chosen = [[getattr(part, key, None) for key in keys] for part in parts]
    return [chosen, spec.family, spec.center_predictors, spec.noncentered, spec.potentials]


def translated(given: Any) -> Any:
    """Return a new PyMC model that holds a Bambi model's rows and takes any others."""
    spec = _built_copy(given)
    old, response = spec.backend.model, _response(spec)
    parts = {key: part for key, part in _parts(spec).items() if hasattr(part, "design")}
    columns = _columns(spec, list(parts.values()))
    left_side = read_response(spec.family, response, columns)
    centred = {
        old[get_aliased_name(part.intercept_term)]: part
        for part in parts.values()
        if spec.center_predictors and part.intercept_term and part.common_terms
    }
    by_row = {name for name, dims in old.named_vars_to_dims.items() if ROWS in dims}
    with pm.Model(model=None) as model:
        for dim, values in old.coords.items():
            model.add_coord(dim, values, length=old.dim_lengths[dim])
        free = {rv: carry(old, rv) for rv in old.free_RVs if rv not in centred}
        for variable in (each for each in old.deterministics if each.name not in by_row):
            model.deterministics.append(variable)
            model.add_named_variable(variable, old.named_vars_to_dims.get(variable.name))
        restored = {}
        for rv, part in centred.items():
            means = {t: t.data.mean(axis=0, dtype=float) for t in part.common_terms.values()}
            shift = sum(pt.dot(np.ravel(mean), _slopes(t, rv.ndim)) for t, mean in means.items())
            intercept, free[rv] = uncentred(old, rv, part.intercept_term.prior, shift)
            restored[rv] = intercept + shift
        for potential in old.potentials:
            if by_row & {variable.name for variable in reads([potential])}:
                raise ModelError(
                    "One of the model's potentials= reads its rows, so it would change with every "
                    "round. Let it read coefficients only."
                )
            pm.Potential(potential.name, substitute([potential], restored)[0])
        predictors = {
            key: _predictor(part, columns, len(response.coords)) for key, part in parts.items()
        }
        observe(spec, response, predictors, left_side)
    # Bambi names a slope after its variable, so columns stay out of the register of names.
    model.data_vars.extend(columns.shared[name] for name in columns.data if name in columns.shared)
    _require_same_density(old, model, free)
    return model


def _parts(spec: Any) -> dict[str, Any]:
    """Return the likelihood's parameters, which newer releases of Bambi list under another name."""
    return spec.parameters if hasattr(spec, "parameters") else spec.components


def _response(spec: Any) -> Any:
    return spec.response_term if hasattr(spec, "response_term") else spec.response_component.term


def _terms(spec: Any) -> list[Any]:
    return [term for part in _parts(spec).values() for term in getattr(part, "terms", {}).values()]


def _built_copy(spec: Any) -> Any:
    """Building changes terms and priors. What formulae made is only read, and cannot be copied."""
    designs = [part.design for part in _parts(spec).values() if hasattr(part, "design")]
    kept = [spec.data, *designs, *(design.response for design in designs)]
    kept += [term.term for term in [_response(spec), *_terms(spec)]]
    dropped = [spec.backend, *(getattr(term, "hsgp", None) for term in _terms(spec))]
    spec = copy.deepcopy(spec, {id(v): v for v in kept} | {id(v): None for v in dropped})
    mend_response(spec.family, _response(spec), designs[0].data)
    # The outer model keeps Bambi's out of any that the user has open.
    with pm.Model(model=None), pytensor.config.change_flags(mode="FAST_COMPILE"):
        spec.build()
    return spec


def _columns(spec: Any, parts: list[Any]) -> Columns:
    tables = [part.design.data for part in parts]
    if not all(table.index.equals(tables[0].index) for table in tables):
        raise ModelError("The formulas dropped different rows. Build the model on data.dropna().")
    known = {name: values.array for table in tables for name, values in table.items()}
    terms = [term.term for term in [_response(spec), *_terms(spec)]]
    sides = [side for t in terms for side in ([t.expr, t.factor] if hasattr(t, "expr") else [t])]
    components = [each for side in sides for each in getattr(side, "components", ())]
    # formulae orders the variables as a set does, which differs between processes.
    return Columns(pd.DataFrame(dict(sorted(known.items()))), components)


def _coefficients(term: Any, suffix: str = "") -> Variable:
    return pm.modelcontext(None)[get_aliased_name(term) + suffix]


def _slopes(term: Any, extra_axes: int) -> Variable:
    slopes = _coefficients(term)
    return slopes if slopes.ndim > extra_axes else slopes[None]


def _predictor(part: Any, columns: Columns, extra_axes: int) -> Variable:
    """Add up a parameter's terms. A categorical response gives them one extra axis."""

    def padded(values: Variable) -> Variable:
        return pt.shape_padright(values, extra_axes) if extra_axes else values

    shares = [
        columns.of_term(term.term).times(_slopes(term, extra_axes))
        for term in part.common_terms.values()
    ]
    shares += [padded(columns.of_term(term.term).values) for term in part.offset_terms.values()]
    for term in part.hsgp_terms.values():
        share = formula_hsgp.contribution(term, _coefficients(term, "_weights"), columns)
        shares.append(
            pm.Deterministic(get_aliased_name(term), share, dims=(ROWS, None)[: share.ndim])
        )
    for term in part.group_specific_terms.values():
        share = _coefficients(term)[columns.groups(term.term.factor)]
        if term.kind != "intercept":
            values = columns.of_term(term.term.expr).values
            if share.ndim > 1 + extra_axes:
                share = (share * padded(as_matrix(values))).sum(axis=1)
            else:
                share = share * padded(values if values.ndim == 1 else values[:, 0])
        shares.append(share)
    if not shares:
        shares.append(padded(pt.zeros(next(iter(columns.shared.values())).shape[0])))
    if part.intercept_term:
        shares.append(_coefficients(part.intercept_term))
    return sum(shares[1:], start=shares[0])


def _require_same_density(old: Any, new: Any, free: dict[Variable, Variable]) -> None:
    """Compare the prior and each row's likelihood, at the initial point and around it."""
    rng, start = np.random.default_rng(0), Interpreted([], initial_point(old))()
    functions = [
        Interpreted(
            [model.rvs_to_values[rv] for rv in variables],
            [model.varlogp + model.potentiallogp, *model.logp(model.observed_RVs, sum=False)],
        )
        for model, variables in [(old, old.free_RVs), (new, [free[rv] for rv in old.free_RVs])]
    ]
    for spread in (0.0, 1e-3, 0.3):
        point = [v + spread * rng.uniform(-1, 1, v.shape) * (v.dtype.kind == "f") for v in start]
        for before, after in zip(*(function(*point) for function in functions), strict=True):
            if before.shape != after.shape or not np.allclose(before, after, 1e-5, 1e-5, True):
                raise ModelError(
                    "pmbandit's restatement of this Bambi model has another log density on the "
                    "same rows. Write it in PyMC, and pass pb.with_columns(model, data)."
                )
