"""Turn the plain arrays of a finished model into named columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pytensor import scalar
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pmbandit.errors import ModelError
from pmbandit.model.adopt.copying import RowAxes, copied, value_of
from pmbandit.model.adopt.dims import lowered
from pmbandit.model.adopt.features import read_features
from pmbandit.model.adopt.matching import Matcher
from pmbandit.model.adopt.sources import Sources, Unmatched, Use
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.axes import indexed_axes
from pmbandit.model.graphs.basic import GRAPH_LOCK, Interpreted, bare, operation, reads, without_c
from pmbandit.model.graphs.private import factored_by_cholesky
from pmbandit.model.meaning.parameters import initial_point
from pmbandit.model.meaning.roles import picked_axes

ROW_LABELS = "_pmbandit_row_labels"
"""The attribute of a copy that holds the table's columns which give each row a name of its own."""


def with_columns(model: Any, data: Any, *, features: Mapping[str, Any] | None = None) -> Any:
    """Return a copy of a model in which each array that came from `data` is a `pm.Data` column.

    The copy holds the same rows, has the same log density, and takes any number of rows. An array
    is matched by its values: to a column, to several side by side, or to the codes of a column of
    labels. One that the table cannot tell from an alternative is refused. A variable that has a
    column's name gets an underscore, and such a dim gets ``_dim``.

    Parameters
    ----------
    model
        A ``pm.Model``, which is not changed.
    data
        The table that it was built on: a DataFrame, or a mapping that may hold matrices too.
    features
        What the other arrays are, as in ``{"curvature": lambda d: d["x"] ** 2}``. Each value is a
        function of the table, or the name of the column that the array comes from, or a list of
        such names. Each key names the array's `pm.Data`, or a variable that it is used with. A
        function may have any other key, and then serves every array that has its values.
    """
    if not isinstance(model, compat.MODEL_TYPE):
        raise ModelError(
            f"Expected a pm.Model and then its data, but got {type(model).__name__}. "
            "A bambi.Model needs no with_columns: pass it as it is."
        )
    (model, _), sources = lowered(model), Sources(data)
    matcher = Matcher(sources, read_features(features, data, sources, model.named_vars))
    with GRAPH_LOCK, without_c():
        rows = RowAxes(model, sources.count)
        _require_one_table(rows)
        replacements = _replacements(rows, matcher)
        matcher.require_all_features_used()
        if not sources.used:
            raise ModelError(
                f"None of the model's arrays is a column of the data, which has {sources.count} "
                "rows. Pass the table that the model was built on."
            )
        result = copied(rows, replacements, sources.axes, sources.length)
        _require_same_density(model, result)
    vars(result)[ROW_LABELS] = sources.row_labels()
    return result


def _require_one_table(rows: RowAxes) -> None:
    if any(isinstance(node.op, MinibatchOp) for node in rows.order):
        raise ModelError(
            "The model reads a pm.Minibatch, which draws other rows each time. Build it on the "
            "whole arrays: pmbandit compresses long histories itself."
        )
    for rv, value in zip(rows.model.observed_RVs, rows.observed, strict=True):
        if f"{rv.name.removesuffix('_observed')}_unobserved" in rows.model.named_vars:
            raise ModelError(
                f"{rv.name!r} comes from a masked array or from NaN, whose gaps PyMC imputes by "
                "position. Build the model on the complete rows, as from data.dropna()."
            )
        shape = Interpreted([], [value.shape])()[0].tolist()
        if shape[:1] != [rows.count]:
            raise ModelError(
                f"{rv.name!r} observes the shape {tuple(shape)}, but the data has {rows.count} "
                "rows. If the rows were split by a mask, observe them all in one variable: with "
                "pm.Censored for censored times, or with parameters indexed by a column for "
                "groups. Otherwise pass the very table that the model was built on."
            )


def _replacements(rows: RowAxes, matcher: Matcher) -> dict[Variable, Variable]:
    model, sources, found, unmatched = rows.model, matcher.sources, {}, {}
    indices = {
        bare(index): node.inputs[0]
        for node in rows.order
        if isinstance(node.op, compat.READS + compat.WRITES)
        for _, index in indexed_axes(node)
    }
    outcomes = {
        bare(value): rv.name for rv, value in zip(model.observed_RVs, rows.observed, strict=True)
    }
    binomials = (rv for rv in model.observed_RVs if isinstance(rv.owner.op, pm.Binomial))
    trials = {bare(rv.owner.op.dist_params(rv.owner)[0]) for rv in binomials}
    arrays, levels = dict(_row_arrays(rows)), _levels(rows)

    def turn(array: Variable) -> tuple[Any, ...]:
        """A column takes its type from its first use, and the first gives the number of rows."""
        is_plain = not isinstance(array, SharedVariable)
        return array not in outcomes, array not in indices, is_plain, "biuf".find(_kind(array))

    by_row = {each: np.moveaxis(value_of(each), axis, 0) for each, axis in arrays.items()}
    # PyMC copies a Gaussian process's inputs for each kernel, so such copies are not in doubt.
    in_kernels = reads(_covariances(rows), model.free_RVs)
    predictors = [by_row[each] for each in arrays if each not in {*indices, *outcomes, *in_kernels}]
    for variable in sorted(arrays, key=turn):
        values = by_row[variable]
        is_counter = np.array_equal(values.ravel(), np.arange(rows.count))
        is_data = isinstance(variable, SharedVariable)
        use = Use(
            name=variable.name if is_data else None,
            neighbours=(*_partners(rows, variable), *_users(rows, variable)),
            levels=levels.get(variable, ()),
            is_index=variable in indices,
            is_total=variable in trials and bool(sources.row_labels()),
            is_only_added=_is_only_added(rows, variable),
            predictors=() if variable in in_kernels else predictors,
        )
        try:
            if variable in outcomes:
                new = matcher.outcome(outcomes[variable], values, use)
            elif (
                is_counter
                and variable in indices
                and arrays.keys() & reads([indices[variable]], model.free_RVs)
            ):
                new = pt.arange(sources.length).reshape((-1, *values.shape[1:]))
            else:
                new = matcher.expression(values, use)
        except Unmatched as error:
            if not is_data:
                unmatched[variable] = str(error)
            elif use.name in sources.arrays:  # Under another name it is a column already.
                unmatched[variable] = f"It is called {use.name!r}, but is not that column. {error}"
            continue
        # A cast to a whole type would cut a new row's price of 9.99 to 9.
        if _kind(variable) in "bf":
            new = new.astype(variable.dtype)
        elif variable in indices or _kind(new) == "b":
            new = new.astype("int64")
        found[variable] = pt.moveaxis(new, 0, arrays[variable]) if arrays[variable] else new
    in_use = [
        *rows.likelihood,
        *(d for d in model.deterministics if found.keys() & reads([d], model.basic_RVs)),
    ]
    for variable, advice in unmatched.items():
        if rows.reaches(variable, arrays[variable], in_use):
            values = value_of(variable)
            raise ModelError(
                f"An array of shape {np.shape(values)} that starts {np.ravel(values)[:3].tolist()} "
                f"{_use(rows, variable)}, and has a value for each row. {advice}"
            )
    return found


def _covariances(rows: RowAxes) -> Iterator[Variable]:
    for node in rows.order:
        if isinstance(node.op, pm.MvNormal):
            yield node.inputs[-1]
        elif (matrix := factored_by_cholesky(node.outputs[0])) is not None:
            yield matrix


def _kind(variable: Variable) -> str:
    return np.dtype(variable.dtype).kind


def _levels(rows: RowAxes) -> dict[Variable, Sequence[Any]]:
    """Return what each index or categorical outcome picks from, as coords or as a range."""
    model = rows.model
    sizes = {
        bare(index): node.inputs[0].shape[axis]
        for node in rows.order
        if isinstance(node.op, compat.READS + compat.WRITES)
        for axis, index in indexed_axes(node)
        if np.size(value_of(bare(index))) > 1
    }
    for rv, value in zip(model.observed_RVs, rows.observed, strict=True):
        if isinstance(rv.owner.op, pm.Categorical):
            sizes[bare(value)] = rv.owner.inputs[-1].shape[-1]
        elif isinstance(rv.owner.op, pm.Bernoulli):
            sizes[bare(value)] = pt.constant(2)
    if not sizes:
        return {}
    function = Interpreted(model.value_vars, model.replace_rvs_by_values([*sizes.values()]))
    lengths, axes = (
        function(*Interpreted([], initial_point(model))()),
        picked_axes(model, rows.order),
    )
    levels: dict[Variable, Sequence[Any]] = {}
    for index, length in zip(sizes, lengths, strict=True):
        coords = (axis.labels for axis in axes.get(index, ()) if len(axis.labels) == length)
        levels[index] = next(coords, range(length))
    return levels


def _row_arrays(rows: RowAxes) -> Iterator[tuple[Variable, int]]:
    """Yield each array that runs along the rows, and the axis on which it does."""
    for variable in reversed(list(ancestors(rows.outputs))):
        shape = np.shape(value_of(variable))
        axes = (
            a for a, size in enumerate(shape) if size == rows.count and rows.reaches(variable, a)
        )
        if (axis := next(axes, None)) is not None:
            yield variable, axis


def _use(rows: RowAxes, array: Variable) -> str:
    for rv, value in zip(rows.model.observed_RVs, rows.observed, strict=True):
        if array in reads([value]):
            return f"is observed by {rv.name!r}"
    partners = _partners(rows, array)
    return f"is used in {_users(rows, array)}" + (f", with {partners}" if partners else "")


def _users(rows: RowAxes, array: Variable) -> list[str]:
    """Name the variables that read an array, other than through another named one."""
    model = rows.model
    named = set(model.named_vars.values()) - {array}
    observers = dict(zip(model.observed_RVs, rows.observed, strict=True))
    return [
        name
        for name, variable in model.named_vars.items()
        if variable in named
        and array in reads([variable, observers.get(variable, variable)], named - {variable})
    ]


def _partners(rows: RowAxes, array: Variable) -> list[str]:
    """Name the variables that an array multiplies, indexes or is otherwise combined with."""
    named = set(rows.model.named_vars.values()) - {array}
    inputs = (v for node in rows.order if array in map(bare, node.inputs) for v in node.inputs)
    return sorted({variable.name for variable in reads(inputs, named) & named})


def _is_only_added(rows: RowAxes, array: Variable) -> bool:
    outputs = [node.outputs[0] for node in rows.order if array in map(bare, node.inputs)]
    return all(
        bare(output) is array or isinstance(operation(output), scalar.Add) for output in outputs
    )


def _require_same_density(old: Any, new: Any) -> None:
    """Compare the models at the initial point, and at two points around it."""
    rng = np.random.default_rng(0)
    start = Interpreted([], initial_point(old))()
    functions = [Interpreted(model.value_vars, [model.logp()]) for model in (old, new)]
    for spread in (0.0, 0.3, 1.0):
        point = [v + spread * rng.uniform(-1, 1, v.shape) * (v.dtype.kind == "f") for v in start]
        (before,), (after,) = (function(*point) for function in functions)
        # A column may have been used in both precisions.
        if not np.isclose(before, after, rtol=1e-6, equal_nan=True):
            raise ModelError(
                f"The copy's log density is {after}, where the model's is {before}, so an array "
                "was matched wrongly. Hold the per-row arrays in pm.Data yourself."
            )
