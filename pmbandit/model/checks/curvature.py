"""What the form of a graph proves about its curvature in the position.

The rules are those of disciplined convex programming (Grant, Boyd and Ye, 2006), with further
classes for links. An op without a rule proves nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Flag, auto
from functools import reduce
from operator import and_
from typing import Any

from pytensor import scalar
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.special import LogSoftmax, Softmax

from pmbandit.model.checks.signs import REARRANGE, Signs
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import equals, nodes, operation, unpadded


class Form(Flag):
    """What holds for each entry of a tensor, as a function of the position, on any rows."""

    UNKNOWN = 0
    CONVEX = auto()
    CONCAVE = auto()
    LOG_CONCAVE = auto()
    """A fixed factor of either sign, such as an exposure, times exp(concave)."""
    PROBABILITY = auto()
    """log p and log(1 - p) are both concave, or else p is outside [0, 1] at every position."""
    _HAS_AFFINE_LOG = auto()
    _HAS_AFFINE_LOG_ODDS = auto()
    _IS_FIXED = auto()

    AFFINE = CONVEX | CONCAVE
    LOG_AFFINE = LOG_CONCAVE | _HAS_AFFINE_LOG
    LOGISTIC = PROBABILITY | _HAS_AFFINE_LOG_ODDS
    FIXED = AFFINE | LOG_AFFINE | LOGISTIC | _IS_FIXED


SIGMOID = Form.LOGISTIC | Form.LOG_CONCAVE

# For each function of one argument, pairs of what the argument must be and what the result then is.
_FUNCTIONS: dict[type, list[tuple[Form, Form]]] = {
    scalar.Exp: [
        (Form.AFFINE, Form.LOG_AFFINE),
        (Form.CONVEX, Form.CONVEX),
        (Form.CONCAVE, Form.LOG_CONCAVE),
    ],
    scalar.Log: [(Form.LOG_AFFINE, Form.AFFINE), (Form.LOG_CONCAVE, Form.CONCAVE)],
    scalar.Sigmoid: [(Form.AFFINE, SIGMOID)],
    scalar.Softplus: [(Form.CONVEX, Form.CONVEX), (Form.AFFINE, Form.LOG_CONCAVE)],
    scalar.Erfc: [(Form.AFFINE, Form.LOG_CONCAVE)],
    scalar.Abs: [(Form.AFFINE, Form.CONVEX)],
    scalar.Sqr: [(Form.AFFINE, Form.CONVEX), (Form.LOG_AFFINE, Form.LOG_AFFINE)],
    scalar.Sqrt: [(Form.LOG_AFFINE, Form.LOG_AFFINE)],
    scalar.Reciprocal: [(Form.LOG_AFFINE, Form.LOG_AFFINE)],
    Softmax: [(Form.AFFINE, Form.LOG_CONCAVE)],
    LogSoftmax: [(Form.AFFINE, Form.CONCAVE)],
}


class Curvature:
    """The form of every variable behind `outputs`, given that of each free variable."""

    def __init__(
        self, outputs: Sequence[Variable], theta: Mapping[Variable, Form], signs: Signs
    ) -> None:
        self._forms, self._signs = dict(theta), signs
        for node in nodes(outputs):
            self._forms.update(dict.fromkeys(node.outputs, self._of_node(node)))

    def __getitem__(self, variable: Variable) -> Form:
        if isinstance(variable.type, RandomType):
            return Form.UNKNOWN
        return self._forms.get(variable, Form.FIXED)

    def _of_node(self, node: Apply) -> Form:
        forms = [self[variable] for variable in node.inputs]
        if all(form == Form.FIXED for form in forms):
            return Form.FIXED
        if isinstance(node.op, Shape | Shape_i):
            # Behind an op without a rule, such as a mask, even a shape may vary with θ.
            return Form.FIXED if forms[0] else Form.UNKNOWN
        if getattr(node.outputs[0].type, "dtype", None) != "float64":
            return Form.UNKNOWN
        op = operation(node.outputs[0])
        form = _rearranged(op, forms) or self._computed(op, node.inputs, forms)
        is_exponential = Form.LOG_AFFINE in form and self._signs.sign(node.outputs[0]) == 1
        return form | Form.CONVEX if is_exponential else form

    def _computed(self, op: Any, inputs: Sequence[Variable], forms: list[Form]) -> Form:
        if type(op) in _FUNCTIONS:
            return _applied(type(op), forms[0])
        if isinstance(op, scalar.Add | Sum) or (isinstance(op, CumOp) and op.mode == "add"):
            return _common(forms) & Form.AFFINE
        if isinstance(op, scalar.Neg):
            return _negated(forms[0]) | (forms[0] & Form.LOG_AFFINE)
        if isinstance(op, type(scalar.maximum)):
            return _common(forms) & Form.CONVEX
        if isinstance(op, type(scalar.minimum)):
            return _common(forms) & Form.CONCAVE
        rules: dict[type, Callable[..., Form]] = {
            scalar.Mul: self._product,
            scalar.Sub: self._difference,
            scalar.TrueDiv: self._quotient,
            scalar.Pow: self._power,
        }
        if type(op) in rules:
            return rules[type(op)](*inputs)
        return self._scaled(inputs) if isinstance(getattr(op, "core_op", op), Dot) else Form.UNKNOWN

    def _scaled(self, factors: Sequence[Variable]) -> Form:
        """Return the curvature of a product, or a matrix product, in which one factor moves."""
        moving = [factor for factor in factors if self[factor] != Form.FIXED]
        if len(moving) != 1:
            return Form.UNKNOWN
        form = self[moving[0]] & Form.AFFINE
        for sign in (self._signs.sign(factor) for factor in factors if factor is not moving[0]):
            form = {1: form, -1: _negated(form), 0: form & _negated(form)}[sign]
        return form

    def _product(self, *factors: Variable) -> Form:
        form = self._scaled(factors) | (_common([self[f] for f in factors]) & Form.LOG_AFFINE)
        is_probit = len(factors) == 2 and any(
            equals(half, 0.5) and self._is_affine_under(scalar.Erfc, other)
            for half, other in (factors, factors[::-1])
        )
        return form | Form.PROBABILITY if is_probit else form

    def _difference(self, left: Variable, right: Variable) -> Form:
        form = self[left] & _negated(self[right])
        if equals(left, 1) and Form.PROBABILITY in self[right]:
            return form | (self[right] & SIGMOID)
        return form

    def _quotient(self, top: Variable, bottom: Variable) -> Form:
        if self[bottom] == Form.FIXED:
            return self._scaled([top, bottom]) | (self[top] & Form.LOG_AFFINE)
        if Form.LOG_AFFINE in self[bottom]:
            return self[top] & Form.LOG_AFFINE
        terms = bottom.owner.inputs if isinstance(operation(bottom), scalar.Add) else []
        is_share = len(terms) == 2 and any(_is_same(top, term) for term in terms)
        if is_share and all(Form.LOG_AFFINE in self[term] for term in terms):
            return Form.LOGISTIC
        return Form.UNKNOWN

    def _power(self, base: Variable, exponent: Variable) -> Form:
        if equals(exponent, 2):
            return _applied(scalar.Sqr, self[base])
        is_kept = self[exponent] == Form.FIXED and Form.LOG_AFFINE in self[base]
        return Form.LOG_AFFINE if is_kept else Form.UNKNOWN

    def _is_affine_under(self, function: type, variable: Variable) -> bool:
        is_applied = isinstance(operation(variable), function)
        return is_applied and Form.AFFINE in self[variable.owner.inputs[0]]


def _rearranged(op: Any, forms: list[Form]) -> Form:
    """Return the form after an op that only chooses entries, by a choice that θ cannot sway."""
    if isinstance(op, Join | MakeVector):
        return _common(forms)
    if isinstance(op, scalar.Second):
        return forms[1] if forms[0] else Form.UNKNOWN
    if isinstance(op, scalar.Switch):
        values, choices = _common(forms[1:]), forms[:1]
    elif isinstance(op, compat.WRITES):
        values, choices = _common(forms[:2]), forms[2:]
        values &= Form.FIXED if getattr(op, "set_instead_of_inc", False) else Form.AFFINE
    elif isinstance(op, (*REARRANGE, Repeat, scalar.Cast, CheckAndRaise)):
        values, choices = forms[0], forms[1:]
    else:
        return Form.UNKNOWN
    return values if _common(choices) == Form.FIXED else Form.UNKNOWN


def _applied(function: type, argument: Form) -> Form:
    form = Form.UNKNOWN
    for needed, result in _FUNCTIONS[function]:
        if needed in argument:
            form |= result
    return form


def _common(forms: Sequence[Form]) -> Form:
    return reduce(and_, forms, Form.FIXED)


def _negated(form: Form) -> Form:
    convex = Form.CONVEX if Form.CONCAVE in form else Form.UNKNOWN
    return convex | (Form.CONCAVE if Form.CONVEX in form else Form.UNKNOWN)


def _is_same(left: Variable, right: Variable) -> bool:
    left, right = unpadded(left), unpadded(right)
    is_number = getattr(left, "data", None) is not None and left.data.size == 1
    return left is right or (is_number and equals(right, left.data.item()))
