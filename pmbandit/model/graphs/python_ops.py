"""Ops that only Python can run, such as an ODE solver or a user's simulator.

Compiled code calls them through Numba's object mode, and cannot catch what Python raises there. So
each is watched: its exception is kept, to be raised or reported afterwards, and a compiled one
takes its place, which makes that θ impossible.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.raise_op import Assert

from pmbandit.errors import SamplerWarning, warn
from pmbandit.model.graphs.basic import is_random, nodes
from pmbandit.model.graphs.private import Kind, has_numba_form, kind_of
from pmbandit.progress import directly

_raised = threading.local()
_HAS_RUN = Assert("A Python op has raised.")


def is_python(node: Apply) -> bool:
    kind = type(node.op)
    is_foreign = not kind.__module__.startswith(
        ("pytensor.", "pymc.")
    ) or kind.__module__.startswith("pymc.ode")
    if not (is_foreign or kind_of(node.op) == Kind.FROM_FUNCTION) or is_random(node):
        return False
    return not has_numba_form(node.op) and not isinstance(node.op, OpFromGraph)


def is_typed(node: Apply) -> bool:
    """Say whether an op takes only the types that it declares, as one from `wrap_py` does."""
    return bool(getattr(node.op, "itypes", None))


def python_ops(outputs: Sequence[Variable]) -> list[str]:
    """Name the ops behind `outputs` that have no compiled form."""
    found = (str(node.op) for node in nodes(outputs) if is_python(node))
    return [
        *dict.fromkeys(
            name.removeprefix(Kind.FROM_FUNCTION).strip("{}").partition("{")[0] for name in found
        )
    ]


class Watched(Op):
    """Runs a node without raising. A last output says whether the others can be used."""

    def __init__(self, node: Apply) -> None:
        self.node = node

    def make_node(self, *inputs: Variable) -> Apply:
        outputs = [output.type() for output in self.node.outputs]
        return Apply(self, inputs, [*outputs, pt.scalar(dtype="bool")])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        outputs[-1][0] = np.array(False)
        # After an interrupt all calls fail, so that the kernel, which cannot be stopped, soon ends.
        if not isinstance(getattr(_raised, "error", None), KeyboardInterrupt):
            try:
                self.node.op.perform(self.node, inputs, outputs[:-1])
                outputs[-1][0] = np.array(True)
                return
            except BaseException as error:
                _raised.error = error
        for cell, output in zip(outputs, self.node.outputs, strict=False):
            cell[0] = np.zeros([length or 0 for length in output.type.shape], output.type.dtype)


def watched(outputs: Sequence[Variable]) -> list[Variable]:
    """Put a watch on each Python op. The result has no gradient."""
    done: dict[Variable, Variable] = {}
    for node in nodes(outputs):
        inputs = [done.get(variable, variable) for variable in node.inputs]
        if is_python(node):
            *results, has_run = Watched(node).make_node(*inputs).outputs
            done.update(zip(node.outputs, (_HAS_RUN(r, has_run) for r in results), strict=True))
        elif any(variable in done for variable in node.inputs):
            done.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [done.get(output, output) for output in outputs]


@contextmanager
def reporting() -> Iterator[None]:
    """Run a sampler, and then pass on what compiled code kept back."""
    _raised.error = None
    try:
        with directly():  # Python ops meet Ctrl-C themselves, and report to their own thread.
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
