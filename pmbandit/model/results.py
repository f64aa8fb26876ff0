"""Present draws of θ as `pm.sample` would."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.decision import Decision
from pmbandit.errors import DataError, near_match
from pmbandit.model.compiled import CompiledModel
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import Interpreted, reads
from pmbandit.rows.reader import partial_rows

_MOST_BYTES = 2 * 1024**3


def inference_data(
    model: CompiledModel,
    rows: np.ndarray,
    theta: np.ndarray,
    statistics: Mapping[str, np.ndarray],
    var_names: Collection[str] | None = None,
) -> Any:
    """Return the posterior, its statistics and its data. `theta` is (chain, draw, θ)."""
    source, expressions, columns = model.source, model.expressions, model.schema.columns
    known = [each.name for each in [*model.layout.fixed_slots, *source.deterministics]]
    for name in (name for name in var_names or () if name not in known):
        raise DataError(f"{name!r} in var_names is not one of {known}.{near_match(name, known)}")
    wanted = known if var_names is None else var_names
    arrays = model.schema.split(rows)
    posterior = model.layout.unpack(theta) | _deterministics(model, wanted, theta, arrays)

    values = expressions.detach([source.rvs_to_values[rv] for rv in source.observed_RVs])
    data = {
        column.name: array if np.isnan(array).any() or not column.is_integer else array.astype(int)
        for column, array in zip(columns, arrays, strict=True)
    }
    observed = {}
    for rv, value in zip(source.observed_RVs, values, strict=True):
        (array,) = Interpreted(list(expressions.inputs.values()), [value])(*arrays)
        own = data[model.schema.aliases[rv.name]]
        observed[rv.name] = np.where(np.isnan(own), np.nan, array) if np.isnan(own).any() else array
    constant = {column.name: data[column.name] for column in columns if not column.is_outcome}
    static = expressions.static_values
    constant |= {
        variable.name: static[variable] for variable in source.data_vars if variable in static
    }

    # A column that is not in the register may share its name, but not its dims, with a slope.
    unnamed = [v.name for v in source.data_vars if source.named_vars.get(v.name) is not v]
    rows_dims = dict.fromkeys(unnamed, tuple(model.roles.row_dims))
    chains = {"chain": np.arange(theta.shape[0]), "draw": np.arange(theta.shape[1])}
    groups = {
        "posterior": _dataset(model, {n: v for n, v in posterior.items() if n in wanted}, chains),
        "sample_stats": _dataset(model, statistics, chains),
        "observed_data": _dataset(model, observed, {}),
        "constant_data": _dataset(model, constant, {}, rows_dims),
    }
    return compat.inference_data({name: group for name, group in groups.items() if len(group)})


class ModelDescriber:
    """Gives a `Decision` its labels and its Deterministics."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self.labels: Mapping[str, Sequence[Any]] = {
            slot.name: slot.axes[0].labels for slot in model.layout.slots if slot.axes
        }

    def variables(self, decision: Decision) -> xr.Dataset:
        model, schema = self._model, self._model.schema
        name, value = next(iter(decision.action.items()))
        is_several = np.ndim(value) > len(schema.by_name[name].shape)
        count = len(value) if is_several else 1
        given = {name: v if is_several else [v] for name, v in decision.action.items()}
        given |= {name: [value] * count for name, value in decision.context.items()}
        rows = partial_rows(schema, given, "the decision")

        theta = model.layout.pack(decision.theta, "the decision's θ")[None, None]
        names = [variable.name for variable in model.source.deterministics]
        arrays = model.layout.unpack(theta)
        arrays |= _deterministics(model, names, theta, schema.split(rows))
        dataset = _dataset(model, {name: array[0, 0] for name, array in arrays.items()}, {})
        columns = set(model.expressions.inputs.values())
        for variable in model.source.deterministics:
            if variable.name in dataset and variable.ndim and not is_several:
                array = dataset[variable.name]
                is_per_row = columns & reads(model.expressions.given_theta([variable]))
                if is_per_row and len(array) == 1:
                    dataset[variable.name] = array.squeeze(array.dims[0], drop=True)
        used = {dim for array in dataset.data_vars.values() for dim in array.dims}
        return dataset.drop_vars([dim for dim in dataset.coords if dim not in used])


@lru_cache(maxsize=64)
def describer_of(model: CompiledModel) -> ModelDescriber:
    return ModelDescriber(model)


def _deterministics(
    model: CompiledModel, wanted: Collection[str], theta: np.ndarray, arrays: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Evaluate each Deterministic that θ and the history's columns settle."""
    expressions = model.expressions
    inputs = list(expressions.inputs.values())
    unknown = {v for v, array in zip(inputs, arrays, strict=True) if np.isnan(array).any()}
    unknown |= {expressions.natural[rv] for rv in model.parameters.per_row}
    graphs = {
        variable.name: expressions.given_theta([variable])[0]
        for variable in model.source.deterministics
        if variable.name in wanted
    }
    graphs = {name: graph for name, graph in graphs.items() if not unknown & reads([graph])}
    if not graphs:
        return {}
    placeholders = list(model.parameters.natural_values)
    function = Interpreted([*placeholders, *inputs], list(graphs.values()))
    arrays = [np.nan_to_num(array) for array in arrays]
    results: list[np.ndarray] = []
    for place in np.ndindex(theta.shape[:2]):
        values = function(*model.layout.unpack(theta[place]).values(), *arrays)
        if not results:
            size = sum(value.nbytes for value in values) * theta.shape[0] * theta.shape[1]
            if size > _MOST_BYTES:
                raise DataError(
                    f"The Deterministics {list(graphs)} would take {size / 1024**3:.0f} GiB, and "
                    "the limit is 2. Leave them out with var_names=, or ask for fewer draws."
                )
            results = [np.empty(theta.shape[:2] + v.shape, dtype=v.dtype) for v in values]
        for result, value in zip(results, values, strict=True):
            result[place] = value
    return dict(zip(graphs, results, strict=True))


def _dataset(
    model: CompiledModel,
    arrays: Mapping[str, np.ndarray],
    leading: dict[str, np.ndarray],
    own_dims: Mapping[str, tuple[str, ...]] | None = None,
) -> xr.Dataset:
    source, variables, coords = model.source, {}, dict(leading)
    for name, array in arrays.items():
        shape = np.shape(array)[len(leading) :]
        named = (
            (own_dims or {}).get(name)
            or source.named_vars_to_dims.get(name)
            or (None,) * len(shape)
        )
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)]
        for dim, length in zip(dims, shape, strict=True):
            # pm.set_data may have given the rows new coords since the model was read.
            labels = (model.given_model if dim in model.roles.row_dims else source).coords.get(dim)
            is_labelled = labels is not None and len(labels) == length
            coords[dim] = _as_coords(labels) if is_labelled else np.arange(length)
        variables[name] = ([*leading, *dims], array)
    return xr.Dataset(variables, coords, attrs={"inference_library": "pmbandit"})


def _as_coords(labels: Any) -> np.ndarray:
    """NumPy would make a second axis of tuples, and text of numbers that stand beside text."""
    return pd.Index(list(labels), tupleize_cols=False).to_numpy()
