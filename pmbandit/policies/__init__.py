"""What `simulate` compares: Thompson sampling and its baselines."""

from pmbandit.policies.protocol import Observation, Player, Policy, Setting
from pmbandit.policies.thompson import Thompson
from pmbandit.policies.uniform import Uniform

__all__ = ["Observation", "Player", "Policy", "Setting", "Thompson", "Uniform"]
