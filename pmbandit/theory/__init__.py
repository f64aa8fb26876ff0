"""Eluder dimension, confidence sets and regret bounds for Thompson sampling.

The results are those of Russo and Van Roy, "Learning to Optimize via Posterior Sampling" (2014),
and of Grant and Leslie, "On Thompson Sampling for Smoother-than-Lipschitz Bandits" (2020).
"""

from pmbandit.theory.arrays import PriorDraws
from pmbandit.theory.bounds import (
    RegretBound,
    eluder_bound,
    finite_action_bound,
    finite_class_bound,
    gaussian_process_bound,
    sub_exponential_bound,
)
from pmbandit.theory.classes import FiniteClass, GeneralizedLinearClass, LinearClass
from pmbandit.theory.confidence import (
    ConfidenceSet,
    confidence_set,
    sub_exponential_radius,
    sub_gaussian_radius,
)
from pmbandit.theory.eluder import (
    EluderDimension,
    eluder_dimension,
    greedy_eluder_dimension,
    is_dependent,
)
from pmbandit.theory.information import information_gain_bound
from pmbandit.theory.instances import HardInstance, hard_instance
from pmbandit.theory.rates import (
    Rate,
    generalized_linear_rate,
    linear_rate,
    smooth_eluder_rate,
    smooth_lower_rate,
    smooth_upper_rate,
)

__all__ = [
    "ConfidenceSet",
    "EluderDimension",
    "FiniteClass",
    "GeneralizedLinearClass",
    "HardInstance",
    "LinearClass",
    "PriorDraws",
    "Rate",
    "RegretBound",
    "confidence_set",
    "eluder_bound",
    "eluder_dimension",
    "finite_action_bound",
    "finite_class_bound",
    "gaussian_process_bound",
    "generalized_linear_rate",
    "greedy_eluder_dimension",
    "hard_instance",
    "information_gain_bound",
    "is_dependent",
    "linear_rate",
    "smooth_eluder_rate",
    "smooth_lower_rate",
    "smooth_upper_rate",
    "sub_exponential_bound",
    "sub_exponential_radius",
    "sub_gaussian_radius",
]
