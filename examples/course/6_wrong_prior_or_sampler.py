# %% [markdown]
# # 6. When the prior or the sampler is wrong
#
# Thompson sampling's guarantees assume that the world was drawn from your prior, and that each
# draw comes from the true posterior. We break each assumption in turn, on lesson 1's five pages.
#
# **The idea:** a bandit chooses its own data. Too much doubt wastes rounds, but the data that it
# gathers correct it. Too much confidence stops the very data that would correct it.

# %%
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (20, 3) if QUICK else (1000, 40)
RUN = {"horizon": HORIZON, "trials": TRIALS, "cores": 1, "random_seed": 1}

pages = {"arm": list("ABCDE")}
with pm.Model(coords={"variant": pages["arm"]}) as model:
    arm = pm.Data("arm", np.zeros(0, dtype=int))
    won = pm.Data("won", np.zeros(0, dtype=int))
    p = pm.Beta("p", 1, 1, dims="variant")
    pm.Bernoulli("win", p[arm], observed=won)

truth = {"p": [0.3, 0.5, 0.4, 0.7, 0.2]}


class BetaThompson:
    """Thompson sampling in closed form, with two ways to spoil it.

    Each page's prior is Beta(`sales`, `misses`), and each outcome is counted `weight` times.
    """

    def __init__(self, setting, rng, sales=1, misses=1, weight=1):
        self.rng, self.weight = rng, weight
        self.sales, self.misses = sales + np.zeros(5), misses + np.zeros(5)

    def choose(self, actions, context):
        return self.rng.beta(self.sales, self.misses).argmax()

    def learn(self, observation):
        counts = self.sales if observation.outcome["won"] else self.misses
        counts[observation.index] += self.weight


def compare(policies):
    result = pb.simulate(model, pages, truth=truth, policies=policies, **RUN)
    totals = result["regret"].sum("round")
    table = pb.summarize(result).assign(median=totals.median("trial").to_series())
    print(table[["regret", "se", "median", "worst"]].round(1))
    return result


# %% [markdown]
# ## A wrong prior
#
# Page D is the best and page E the worst. One prior is sure that D is bad, as if it had seen 20
# visitors leave. Another is just as sure that E is good.

# %%
priors = {
    "flat prior": BetaThompson,
    "sure that the best is bad": partial(BetaThompson, misses=[1, 1, 1, 21, 1]),
    "sure that the worst is good": partial(BetaThompson, sales=[1, 1, 1, 1, 21]),
}
pb.plot_regret(compare(priors))
plt.show()

# %% [markdown]
# False hope is cheap: E is shown, disappoints, and is dropped. False despair is not: D is almost
# never shown, so nothing contradicts the prior.
#
# ## A wrong sampler
#
# An approximate sampler often gets the centre right and the width wrong. Counting each outcome
# ten times imitates draws that are about three times too narrow, and a tenth of a time, too wide.

# %%
weights = {"exact": 1, "too narrow": 10, "too wide": 0.1}
samplers = {name: partial(BetaThompson, weight=weight) for name, weight in weights.items()}
pb.plot_regret(compare(samplers))
plt.show()

# %% [markdown]
# Wide draws cost something in every trial. Narrow draws are more treacherous. Their median trial
# is *better* than the exact sampler's, and their worst is a disaster, so a few test runs can
# easily favour the broken sampler.

# %% [markdown]
# ## Exercise 1
#
# Find a test that tells these samplers apart without looking at regret. Hint: if the truth is
# drawn from the prior, then given the data it is one more draw from the posterior.

# %% [markdown] tags=["answer"]
# **Answer.** The share of the posterior that lies below the truth must then be uniform between 0
# and 1, however the actions were chosen. Draws that are too narrow leave the truth in the tails,
# and draws that are too wide leave it in the middle.

# %% tags=["answer"]
short = RUN | {"horizon": 100, "trials": 5 if QUICK else 400}
result = pb.simulate(model, pages, policies=samplers, **short)

_, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, (name, weight) in zip(axes, weights.items(), strict=True):
    run = result.sel(policy=name)
    shown = run["index"].values[..., None] == np.arange(5)
    sales = (shown * run["outcome_won"].values[..., None]).sum(axis=1)
    misses = shown.sum(axis=1) - sales
    below = stats.beta.cdf(run["truth_p"], 1 + weight * sales, 1 + weight * misses)
    ax.hist(below.ravel(), bins=10, range=(0, 1), density=True, edgecolor="white")
    ax.axhline(1, color="black", linestyle="--")
    ax.set(title=name, xlabel="share of the belief below the truth")
axes[0].set_ylabel("density")
plt.show()

# %% [markdown]
# ## Exercise 2
#
# `pb.calibrate` runs that test on pmbandit's own sampler, for any model. Run it. Would it have
# caught the prior that was sure that D is bad?

# %% [markdown] tags=["answer"]
# **Answer.** The sampler passes. And no: the test draws its truths from the model's own prior, so
# it checks the computation and never the assumptions. To test a prior, simulate against worlds
# that it does not expect, as we did with `truth=`.

# %% tags=["answer"]
trials = 20 if QUICK else 200
pb.calibrate(model, pages, rounds=[1, 20], trials=trials, progressbar=False, random_seed=1)
