"""Write a reward, or any such quantity, as text."""

import ast
from typing import Any

from pytensor.printing import pprint


def text_of(model: Any, quantity: Any) -> str | None:
    """Return the text that `reward=` would take for a quantity, or None if there is none."""
    if not isinstance(quantity, str):
        return quantity.name if quantity.name in model.named_vars else None
    return quantity if quantity in model.named_vars else ast.unparse(ast.parse(quantity.strip()))


def printed(expression: Any) -> str:
    """Show an expression in terms of the named variables that it reads."""
    return pprint(expression)
