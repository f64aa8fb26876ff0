"""All that is taken from the dependencies' private parts, or matched by the name of a class.

`tests/model/test_private.py` fails when one of these goes.
"""

from enum import StrEnum
from typing import Any

from pymc.distributions.moments.means import _mean as mean_given
from pymc.distributions.transforms import _default_transform as default_transform
from pytensor.graph.basic import Variable
from pytensor.link.numba.cache import compile_numba_function_src as cached_source
from pytensor.link.numba.dispatch import numba_funcify
from pytensor.link.numba.linker import NumbaLinker

__all__ = ["cached_source", "default_transform", "mean_given"]


class Kind(StrEnum):
    """Ops that are private, or that the two stacks keep in different modules."""

    CATEGORICAL = "CategoricalRV"
    CENSORED = "CensoredRV"
    CHOLESKY = "Cholesky"
    EX_GAUSSIAN = "ExGaussianRV"
    FROM_FUNCTION = "FromFunctionOp"
    HURDLE = "_HurdleRV"
    IF_ELSE = "IfElse"
    MIXTURE = "MixtureRV"
    PLAIN_GENERATOR = "XRNGToRNG"
    SKEW_STUDENT = "SkewStudentTRV"
    TRUNCATED_NORMAL = "TruncatedNormalRV"
    UNIFORM = "UniformRV"
    WALD = "WaldRV"


# PyMC's other means are wrong in some supported release, or have not been checked against draws.
TRUSTED_MEANS = frozenset(
    """AsymmetricLaplaceRV HalfStudentTRV HyperGeometricRV MoyalRV
    BernoulliRV BetaRV BetaBinomialRV BinomialRV DiracDeltaRV DiscreteUniformRV
    ExponentialRV GammaRV GeometricRV GumbelRV HalfNormalRV InvGammaRV KumaraswamyRV LaplaceRV
    LogisticRV LogNormalRV NegBinomialRV NormalRV ParetoRV PoissonRV SkewNormalRV
    StudentTRV TriangularRV UniformRV WeibullBetaRV""".split()  # noqa: SIM905
)
TAKE_COUNTS = {"binomial", "beta_binomial", "multinomial", "hypergeometric", "discrete_uniform"}
"""By the op's own name."""


def kind_of(op: Any) -> str:
    return type(op).__name__


def has_numba_form(op: Any) -> bool:
    return numba_funcify.dispatch(type(op)) is not numba_funcify.dispatch(object)


class RewritingLinker(NumbaLinker):
    """Stops after PyTensor's rewrites."""

    def fgraph_convert(self, fgraph: Any, **options: Any) -> None:
        return None

    def jit_compile(self, converted: None) -> None:
        return None


def numba_form(graph: Any) -> tuple[Any, str | None]:
    """Return a rewritten graph as a function that Numba code can call, and its key in the cache."""
    code, key = NumbaLinker().fgraph_convert(graph)
    return code.py_func.__globals__.get("jitable_func", code), key


def knots_and_degree(spline: Any) -> tuple[Any, int]:
    """Read a `bs()` term of Bambi's formulas."""
    return spline._knots, spline._degree


def factored_by_cholesky(factor: Variable) -> Variable | None:
    """Return the matrix of which a variable is the lower Cholesky factor, if it is one."""
    op = factor.owner and getattr(factor.owner.op, "core_op", factor.owner.op)
    return factor.owner.inputs[0] if kind_of(op) == Kind.CHOLESKY and op.lower else None
