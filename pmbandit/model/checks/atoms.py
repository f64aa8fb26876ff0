"""Tell a point mass from a density, and refuse the models that would take one for the other."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor import scalar
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Join, MakeVector

from pmbandit.errors import ModelError
from pmbandit.model.checks.probe import Probe
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import (
    bare,
    equals,
    inner_outputs,
    is_distribution,
    nodes,
    operation,
    reads,
)
from pmbandit.model.graphs.private import Kind, kind_of
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.rows.schema import Column

_IN_PRIOR = (
    "The prior of {name!r} has a point mass, which a sampler that moves on a density never "
    "visits. Build it from variables without one. For a spike and slab or a hurdle, write "
    "on * w, with on = pm.Bernoulli('on', 0.5) and a continuous w. For a censored or clipped "
    "value, write pt.maximum(raw, 0) or pt.clip(raw, 0, 1) of a continuous raw. For a few "
    "values, index them by a pm.Categorical; for one fixed value, use the number itself."
)
_IN_LIKELIHOOD = (
    "The likelihood {name!r} mixes a point mass with a density that is not zero at that point, so "
    "an outcome there would count for both. Use pm.HurdleGamma, pm.HurdleLogNormal or "
    "pm.Censored; or give pm.CustomDist a logp that picks one, as in "
    "pt.switch(pt.eq(value, 0), pt.log(1 - p), pt.log(p) + pm.logp(slab, value))."
)

_STEPS = (
    *(scalar.Floor, scalar.Ceil, scalar.Trunc, scalar.Sign, scalar.IntDiv),
    *(scalar.RoundHalfToEven, scalar.RoundHalfAwayFromZero),
)
_CHOOSE = (scalar.Clip, type(scalar.maximum), type(scalar.minimum), Join, MakeVector)

_BESIDE = 1e-9
_JUMP = 1e-3
"""A log density that changes by `_JUMP` within `_BESIDE`, on both sides, is not continuous."""


def check_priors(expressions: Expressions) -> None:
    """Refuse a continuous variable that takes some value with positive probability."""
    for rv in expressions.model.free_RVs:
        if _is_continuous(rv) and _has_mass(expressions.distribution(rv)):
            raise ModelError(_IN_PRIOR.format(name=rv.name))


def check_densities(expressions: Expressions, probe: Probe, columns: Sequence[Column]) -> None:
    """Refuse the point masses that only the values of a log density show."""
    model = expressions.model
    for rv in filter(_is_continuous, model.basic_RVs):
        parts = list(_parts(expressions.distribution(rv)))
        if rv in model.observed_RVs:
            message, faults = _IN_LIKELIHOOD, [f for part in parts for f in _overlaps(part)]
        else:
            message, faults = _IN_PRIOR, [f for part in parts for f in _spikes(part)]
        if faults and probe.ever_holds(pt.any([fault.any() for fault in faults]), columns):
            raise ModelError(message.format(name=rv.name))


def _is_continuous(variable: Variable) -> bool:
    return variable.dtype.startswith("float")


def _is_drawn(variable: Variable) -> bool:
    return any(v.owner and is_distribution(v.owner) for v in reads([variable]))


def _is_infinite(variable: Variable) -> bool:
    return equals(variable, np.inf) or equals(variable, -np.inf)


def _components(family: Variable) -> list[Variable]:
    """Return what a distribution wraps or, for a CustomDist, the graph that draws it."""
    node = family.owner
    if isinstance(node.op, pm.Truncated.rv_type):
        return [node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()]
    if isinstance(node.op, CustomSymbolicDistRV):
        return [inner_outputs(node)[family.index]] if node.op.inline_logprob else []
    return [v for v in node.inputs if v.owner and is_distribution(v.owner) and hasattr(v, "dtype")]


def _parts(variable: Variable) -> Iterator[Variable]:
    """Yield every distribution within one, itself included."""
    if variable.owner and is_distribution(variable.owner):
        yield variable
        sources = _components(variable)
    else:
        sources = [v for v in variable.owner.inputs if _is_drawn(v)] if variable.owner else []
    for source in sources:
        yield from _parts(source)


def _has_mass(variable: Variable) -> bool:
    """Say whether some entry takes one value with positive probability, given the parents."""
    if not _is_drawn(variable):
        return not _is_infinite(variable)
    if not _is_continuous(variable):
        return True
    if is_distribution(variable.owner):
        return bool(_own_atoms(variable)) or any(map(_has_mass, _components(variable)))
    op, inputs = operation(variable), variable.owner.inputs
    if isinstance(op, scalar.Switch) or kind_of(op) == Kind.IF_ELSE:
        return any(map(_has_mass, inputs[1:]))
    if isinstance(op, _CHOOSE):
        return any(_has_mass(v) for v in inputs if v.ndim or not isinstance(op, Join))
    if isinstance(op, compat.READS):
        return _has_mass(inputs[0])
    if isinstance(op, scalar.Add | scalar.Sub):
        return all(map(_has_mass, filter(_is_drawn, inputs)))
    return isinstance(op, _STEPS) or any(map(_has_mass, filter(_is_drawn, inputs)))


def _own_atoms(family: Variable) -> list[Variable]:
    node = family.owner
    if isinstance(node.op, pm.DiracDelta.rv_type):
        return node.inputs[-1:]
    if isinstance(node.op, pm.Censored.rv_type):
        return [bound for bound in node.inputs[1:] if not _is_infinite(bound)]
    return []


def _atoms(family: Variable) -> list[Variable]:
    """Return where a distribution has point masses, as far as its parts say so."""
    return [atom for part in _parts(family) for atom in _own_atoms(part)]


def _overlaps(family: Variable) -> Iterator[Variable]:
    """Yield conditions under which a mixture adds one component's density to another's mass."""
    if not isinstance(family.owner.op, pm.Mixture.rv_type):
        return
    for first, second in permutations(filter(_is_continuous, _components(family)), 2):
        atoms, shared = _atoms(first), _atoms(second)
        if _has_mass(first) and not atoms and not _has_mass(second):
            yield pt.constant(np.array(True))  # A CustomDist does not say where its mass is.
        for atom in atoms if shared or not _has_mass(second) else []:
            point = pt.broadcast_to(atom.astype("float64"), second.shape)
            is_shared = pt.any([pt.eq(point, other) for other in shared], axis=0) if shared else 0
            yield (_log_density(second, point) > -np.inf) & pt.eq(is_shared, 0).all()


def _spikes(family: Variable) -> Iterator[Variable]:
    """Yield conditions under which a user's logp singles out a value that it tests for."""
    op = family.owner.op
    is_written = isinstance(op, CustomSymbolicDistRV) and not op.inline_logprob
    if not _is_continuous(family) or not (is_written or isinstance(op, CustomDistRV)):
        return
    value = family.type()
    for node in nodes([_log_density(family, value)]):
        if isinstance(operation(node.outputs[0]), scalar.EQ | scalar.NEQ):
            others = [v for v in node.inputs if bare(v) is not value]
            if len(others) == 1 and value not in reads(others):
                point = pt.broadcast_to(others[0].astype("float64"), family.shape)
                at, *beside = (_log_density(family, point + k * _BESIDE) for k in (0, -1, 1))
                is_apart = [~(pt.abs(at - side) < _JUMP) for side in beside]
                yield (pt.abs(at) < np.inf) & is_apart[0] & is_apart[1]


def _log_density(family: Variable, value: Variable) -> Variable:
    return pm.logp(family, value, warn_rvs=False)
