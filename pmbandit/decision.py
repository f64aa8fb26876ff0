"""What a round of Thompson sampling returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np


class ReadOnly(dict[str, Any]):
    """A dict that refuses changes. Unlike a mapping proxy, it pickles, and pandas takes it."""

    __slots__ = ()

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A Decision cannot be changed. Copy this mapping with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnly, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """An action and a fresh posterior draw. Under Thompson sampling, it is best under that draw.

    Attributes
    ----------
    id
        The decision's number within its bandit, from 0.
    action, context
        Mappings from column to value. For a choice of several rows, the action's values and
        `index` have a leading axis.
    index
        The action's position in a finite set, else None.
    theta
        Every free variable of the draw, on its natural scale.
    value
        f_θ at the action.
    diagnostics
        The sampler's statistics for this draw, under PyMC's names where it has them.
    propensity
        The chance that this action had of being chosen, if the bandit logs propensities.
    propensities
        The same for every row of the table of actions.
    key
        The key that it was asked under, as text, or None.
    fallback
        Whether no action met the constraints, so that the bandit's fallback was taken.
    """

    id: int
    action: Mapping[str, Any]
    context: Mapping[str, Any]
    index: int | np.ndarray | None
    theta: Mapping[str, Any]
    value: float
    diagnostics: Mapping[str, Any]
    propensity: float | None = None
    propensities: np.ndarray | None = None
    key: str | None = None
    fallback: bool = False
    _token: int = 0
    """As the log has it, to tell this from another bandit's decision with the same id."""

    def __repr__(self) -> str:
        context = f", context={_show(self.context)}" if self.context else ""
        return (
            f"Decision(id={self.id}, action={_show(self.action)}{context}, "
            f"value={self.value:.4g}, theta={_show(self.theta)})"
        )


def _show(values: Mapping[str, Any]) -> str:
    def show(value: Any) -> str:
        text = np.array2string(
            np.asarray(value),
            separator=", ",
            threshold=6,
            edgeitems=2,
            formatter={"float_kind": "{:.4g}".format},
        )
        return " ".join(text.split())

    return "{" + ", ".join(f"{name!r}: {show(value)}" for name, value in values.items()) + "}"
