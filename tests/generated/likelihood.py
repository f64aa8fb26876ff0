"""What the generator needs to know about a likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.generated.priors import Slot


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """The distribution of an outcome `y`, given the predictor `f` and one further number.

    Attributes
    ----------
    kind, scale
        The values that `f` may take, and their order of magnitude.
    extra
        The further number, such as the noise's sd. Its name stands in `text`.
    may_be_unknown
        Whether `extra` can be a parameter. Otherwise it is fixed at its scale.
    declare
        ``(f, extra, y)`` adds the observed variable to a PyMC model.
    log_density
        ``(f, extra, y)``, in NumPy.
    simulate
        ``(f, extra, rng)`` returns outcomes.
    pool
        Maps the outcomes of one `x` to a few weighted ones with the same likelihood.
    largest
        The largest `f` that a user would meet.
    """

    text: str
    kind: str = "real"
    scale: float = 1.0
    extra: Slot | None = None
    may_be_unknown: bool = True
    declare: Callable
    log_density: Callable
    simulate: Callable
    pool: Callable | None = None
    largest: float = float("inf")
    is_discrete: bool = False
    is_periodic: bool = False
    has_wall: bool = False
