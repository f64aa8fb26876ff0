"""What a round of Thompson sampling returns."""

from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np

from pmbandit.errors import DataError
from pmbandit.notebook import card, labelled
from pmbandit.wording import listing, number, shown

if TYPE_CHECKING:
    import xarray as xr

_MOST_LABELS = 8


class ReadOnly(dict[str, Any]):
    """A dict that refuses changes. Unlike a mapping proxy, it pickles, and pandas takes it."""

    __slots__ = ()

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A Decision cannot be changed. Copy this mapping with dict().")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnly, (dict(self),)


class Describer(Protocol):
    """What a decision may ask of the model that made it."""

    labels: Mapping[str, Sequence[Any]]
    """For each variable that has them, the labels of its first axis."""

    def variables(self, decision: "Decision") -> "xr.Dataset": ...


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
    approximate
        Whether the draw came from a sampler that is a function, which nothing checks.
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
    approximate: bool = False
    _token: int = 0
    """As the log has it, to tell this from another bandit's decision with the same id."""
    _describer: InitVar[Describer | None] = None

    def __post_init__(self, _describer: Describer | None) -> None:
        vars(self)["_describer"] = _describer

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_describer": None}  # It would bring the whole model along.

    def variables(self) -> "xr.Dataset":
        """Return θ and the Deterministics under it, with the model's dims and coords.

        A Deterministic that has a value for each row is given at this action and context. One that
        needs an outcome, or a column that comes only with it, is left out.
        """
        describer = vars(self)["_describer"]
        if describer is None:
            raise DataError(
                "A copy of a Decision does not have its model. Call variables() on the original, "
                "or on bandit.recall(decision.id)."
            )
        return describer.variables(self)

    def __repr__(self) -> str:
        describer = vars(self)["_describer"]
        context = f", context={_show(self.context, {})}" if self.context else ""
        theta = _show(self.theta, describer.labels if describer else {})
        return (
            f"Decision(id={self.id}, action={_show(self.action, {})}{context}, "
            f"value={self.value:.4g}, theta={theta}{', approximate=True' * self.approximate})"
        )

    def _repr_html_(self) -> str:
        describer = vars(self)["_describer"]
        labels = describer.labels if describer else {}
        facts = {
            "action": listing(self.action),
            "context": listing(self.context) or None,
            "reward under the draw": number(self.value),
            "propensity": None if self.propensity is None else number(self.propensity),
            "key": self.key,
            "fallback": "no action met the constraints" if self.fallback else None,
            "sampler": "approximate" if self.approximate else None,
        }
        draw = {
            f"drawn {name}": _elements(value, labels.get(name, ()))
            for name, value in self.theta.items()
        }
        return card(f"Decision {self.id}", labelled(facts | draw))


def _elements(value: Any, labels: Sequence[Any]) -> str:
    if not labels or np.shape(value)[:1] != (len(labels),):
        return shown(value)
    first = listing(dict(zip(labels[:_MOST_LABELS], value, strict=False)))
    return first if len(labels) <= _MOST_LABELS else f"{first}, …"


def _show(values: Mapping[Any, Any], labels: Mapping[str, Sequence[Any]]) -> str:
    def show(value: Any, own_labels: Sequence[Any]) -> str:
        if own_labels and np.shape(value)[:1] == (len(own_labels),):
            text = _show(dict(zip(own_labels[:_MOST_LABELS], value, strict=False)), {})
            return text if len(own_labels) <= _MOST_LABELS else text[:-1] + ", ...}"
        text = np.array2string(
            np.asarray(value),
            separator=", ",
            threshold=6,
            edgeitems=2,
            formatter={"float_kind": "{:.4g}".format},
        )
        return " ".join(text.split())

    entries = (f"{name!r}: {show(value, labels.get(name, ()))}" for name, value in values.items())
    return "{" + ", ".join(entries) + "}"
