"""Ops that only Python can run, such as an ODE solver or a user's simulator.

Compiled code calls them through Numba's object mode, and takes any exception for a θ that is
impossible. So each is watched: what it raises is kept, to be raised or reported afterwards.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch import numba_funcify

from pmbandit.errors import SamplerWarning, warn
from pmbandit.model.graphs.basic import is_random, nodes

_raised = threading.local()


def is_python(node: Apply) -> bool:
    kind = type(node.op)
    is_foreign = not kind.__module__.startswith(
        ("pytensor.", "pymc.")
    ) or kind.__module__.startswith("pymc.ode")
    if not (is_foreign or kind.__name__ == "FromFunctionOp") or is_random(node):
        return False
    has_numba = numba_funcify.dispatch(kind) is not numba_funcify.dispatch(object)
    return not has_numba and not isinstance(node.op, OpFromGraph)


def python_ops(outputs: Sequence[Variable]) -> list[str]:
    """Name the ops behind `outputs` that have no compiled form."""
    found = (str(node.op) for node in nodes(outputs) if is_python(node))
    return [
        *dict.fromkeys(
            name.removeprefix("FromFunctionOp").strip("{}").partition("{")[0] for name in found
        )
    ]


class Watched(Op):
    def __init__(self, node: Apply) -> None:
        self.node = node

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [output.type() for output in self.node.outputs])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        if isinstance(getattr(_raised, "error", None), KeyboardInterrupt):
            raise KeyboardInterrupt  # So that the kernel, which cannot be stopped, ends at once.
        try:
            self.node.op.perform(self.node, inputs, outputs)
        except BaseException as error:
            _raised.error = error
            raise


def watched(outputs: Sequence[Variable]) -> list[Variable]:
    """Put a watch on each Python op. The result has no gradient."""
    done: dict[Variable, Variable] = {}
    for node in nodes(outputs):
        inputs = [done.get(variable, variable) for variable in node.inputs]
        if is_python(node):
            done.update(zip(node.outputs, Watched(node).make_node(*inputs).outputs, strict=True))
        elif any(variable in done for variable in node.inputs):
            done.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [done.get(output, output) for output in outputs]


@contextmanager
def reporting() -> Iterator[None]:
    """Run a sampler, and then pass on what compiled code kept back."""
    _raised.error = None
    try:
        yield
    finally:
        error, _raised.error = _raised.error, None
        if error is not None and not isinstance(error, Exception):
            raise error
    if error is not None:
        warn(
            f"The model's Python code raised {error!r} at some θ, which was taken as impossible. "
            "If that θ is plausible, draws are wrong: mend the code, or narrow the prior.",
            SamplerWarning,
        )
