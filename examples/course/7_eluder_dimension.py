# %% [markdown]
# # 7. Why some problems are hard
#
# Two problems each have n actions and n candidate reward functions, of which one is true. In both,
# the best action pays 1 and the worst 0. One gets much harder as n grows, and the other does not.
#
# **The idea:** what counts is how many times a new action can surprise you, given the actions that
# you have tried. That number is the *eluder dimension* (Russo and Van Roy, 2014).

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb
from pmbandit import theory

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (5, 2) if QUICK else (30, 12)
RUN = {"horizon": HORIZON, "trials": TRIALS, "cores": 1, "random_seed": 1}


def needles(n):
    """Each function, a row, rewards one action and no other."""
    return np.eye(n)


def waves(n):
    """Each function is one period of a cosine, with its crest at a different action."""
    angles = 2 * np.pi * np.arange(n) / n
    return (1 + np.cos(angles[:, None] - angles)) / 2


_, axes = plt.subplots(1, 2, figsize=(10, 3.4), sharey=True, layout="constrained")
for ax, family in zip(axes, (needles, waves), strict=True):
    ax.plot(family(12)[[2, 5, 9]].T, "o-")
    ax.set(title=f"Three of the twelve {family.__name__}", xlabel="action")
axes[0].set_ylabel("expected reward")
plt.show()

# %% [markdown]
# ## Counting surprises
#
# An action is *ε-independent* of earlier ones if two functions are within ε of each other on all
# those together, and yet differ by more than ε on it. The eluder dimension is the length of the
# longest sequence in which each action is independent of those before it, at one scale of ε or
# more.
#
# A needle that is not here may be anywhere else, so the surprises last until one place is left.
# A wave is fixed by two numbers, and a few actions pin down all the others.

# %%
for family in (needles, waves):
    dimension = theory.eluder_dimension(family(12), 0.1)
    print(f"{family.__name__}: {dimension}, by the actions {dimension.witness}")

# %% [markdown]
# ## Dimension and regret
#
# One model serves every such class. An action is the list of what it would pay under each of 24
# candidates, and the unknown is which candidate is true. A smaller class repeats its functions.

# %%
with pm.Model() as model:
    payoffs = pm.Data("payoffs", np.zeros((0, 24)))
    y = pm.Data("y", np.zeros(0))
    candidate = pm.DiscreteUniform("candidate", 0, 23)
    pm.Normal("reward", payoffs[:, candidate], 0.1, observed=y)


def measure(functions):
    actions = {"payoffs": np.resize(functions, (24, len(functions))).T}
    row = pb.summarize(pb.simulate(model, actions, **RUN)).iloc[0]
    dimension = theory.greedy_eluder_dimension(functions, 0.1).value
    return {"dimension": dimension, "regret": row["regret"], "se": row["se"]}


sizes = [6, 12] if QUICK else [6, 12, 24]
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for family in (needles, waves):
    table = pd.DataFrame([measure(family(n)) for n in sizes], index=sizes)
    print(f"\n{family.__name__}\n{table.round(1)}")
    left.plot(sizes, table["dimension"], "o-", label=family.__name__)
    right.errorbar(sizes, table["regret"], table["se"], marker="o", capsize=3)
left.set(xlabel="actions and functions, n", ylabel="eluder dimension, at least", xticks=sizes)
right.set(xlabel="actions and functions, n", ylabel="regret, ± one standard error", xticks=sizes)
left.legend()
plt.show()

# %% [markdown]
# The exact search is too slow beyond 12 actions, so the left panel shows a lower bound. It grows
# in step with n for needles and far more slowly for waves, and so does regret.
# The number of functions cannot explain that, since both classes have n.

# %% [markdown]
# ## Exercise 1
#
# Suppose there is no noise. What is the Bayesian regret on n needles? Could any policy do better?

# %% [markdown] tags=["answer"]
# **Answer.** A miss costs 1 and removes one place. The needle is equally likely to be found at
# each of the tries 1 to n, so there are (n − 1) / 2 misses on average: 11.5 for n = 24, as measured
# above within the error. No order of search is better. The problem is hard, whatever the algorithm.

# %% [markdown]
# ## Exercise 2
#
# Add signposts: an action to the left of the needle now pays 0.4, and one to its right still pays
# 0. What happens to the dimension, and to the regret?

# %% [markdown] tags=["answer"]
# **Answer.** The dimension stays at n − 1, since someone who walks in from one end can still be
# surprised at every step. But Thompson sampling jumps to a random plausible place, and each
# outcome discards a whole side, so its regret collapses. The eluder dimension is a worst case over
# sequences of actions. A small one guarantees low regret, and a large one does not force high
# regret.


# %% tags=["answer"]
def signposts(n):
    return np.eye(n) + 0.4 * np.tri(n, k=-1)


print(f"\nsignposts: {theory.eluder_dimension(signposts(12), 0.1)}")
print(pd.DataFrame([measure(signposts(n)) for n in sizes], index=sizes).round(1))
