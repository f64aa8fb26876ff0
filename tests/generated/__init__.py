"""Random models with independent oracles, to check the draws that `ask` gives.

``python -m tests.generated --seed 1 --count 300`` judges many. To look into one::

    case = generate(seed=1, index=17)
    print(case.description)
    bandit = case.bandit(case.history)       # case.model is the pm.Model
    theta = stacked([bandit.ask().theta for _ in range(1000)])
    case.oracle.scores(theta, rng)           # standard Normal, if the draws are right
    case.oracle.draw(1000, rng)              # exact draws
    print(judge(case).table())

Only pmbandit's public names are used, so any release can be put to the test.
"""

from tests.generated.case import Case, stacked
from tests.generated.catalogue import generate
from tests.generated.verdict import judge

__all__ = ["Case", "generate", "judge", "stacked"]
