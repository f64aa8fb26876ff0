# %% [markdown]
# # 2. The prior is a model
#
# We have 50 advertisements and only 150 rounds, so trying each once would use a third of the
# budget. But they come from five agencies, ten from each, and one agency's work tends to be alike.
#
# **The idea:** the prior decides what one action teaches about another, and so how much there is
# to explore.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (10, 3) if QUICK else (150, 60)
RUN = {"horizon": HORIZON, "trials": TRIALS, "cores": 1, "random_seed": 1}

arms, agency = {"arm": range(50)}, np.repeat(np.arange(5), 10)
with pm.Model() as model:
    arm = pm.Data("arm", np.zeros(0, dtype=int))
    y = pm.Data("y", np.zeros(0))
    quality = pm.Normal("quality", 0, 1, shape=5)
    spread = pm.LogNormal("spread", -1.5, 0.6)
    effect = quality[agency] + spread * pm.Normal("offset", shape=50)
    pm.Normal("reward", effect[arm], 1, observed=y)

# %% [markdown]
# ## Learning about arms that were never played
#
# Each arm scatters around its agency's `quality`, by an unknown `spread`. Below, we have played
# three arms from each of the first four agencies, four times each.

# %%
rng = np.random.default_rng(1)
played = np.repeat([0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32], 4)
qualities = np.array([-1.0, 1.0, 0.0, -1.5, 0.5])
history = {"arm": played, "y": rng.normal(qualities[agency[played]], 1)}
bandit = pb.Bandit(model, arms, history, random_seed=1)

_, ax = plt.subplots(figsize=(10, 4), layout="constrained")
pb.plots.plot_posterior(bandit, ax=ax, outcome="y", random_seed=1)
plt.show()

# %% [markdown]
# The 28 unplayed arms of those agencies have moved with their siblings, and their intervals have
# shrunk. Only the last agency, arms 40 to 49, is still as the prior left it. This sharing is called
# *partial pooling*.
#
# ## What pooling saves
#
# The rival treats the arms as unrelated. To be fair to it, each arm gets the right prior variance:
# 1 for the agency, plus the prior mean of `spread`², which is about 0.1.
#
# Each trial draws a new world from the model, so the average below is the *Bayesian regret*.

# %%
policies = {"pooled": "auto", "unrelated arms": pb.policies.IndependentThompson(prior_sd=1.1**0.5)}
result = pb.simulate(model, arms, policies=policies, **RUN)
pb.summarize(result)[["regret", "se", "difference", "difference_se"]].round(1)

# %%
pb.plot_regret(result)
plt.show()

# %% [markdown]
# The pooled bandit drops a poor agency after a few of its advertisements, and the rival has to
# learn about each of the ten. Both met the same worlds, so judge them by `difference` and its
# standard error. The bands in the picture also hold the variation between worlds.

# %% [markdown]
# ## Exercise 1
#
# In the first picture, 38 arms were never played. Will the bandit explore them all equally?

# %% [markdown] tags=["answer"]
# **Answer.** No. It plays an arm as often as that arm is likely to be the best. Nearly all of that
# chance lies with the agency that has done well and the one that is untried. The other agencies'
# unplayed arms are all but dismissed, without a single showing.

# %% tags=["answer"]
print(bandit.probability_best().groupby(agency).sum().rename_axis("agency").round(2).to_string())

# %% [markdown]
# ## Exercise 2
#
# Why not pool completely, and treat each agency as one arm? Compare the regret a round, early and
# late in a long run.

# %% [markdown] tags=["answer"]
# **Answer.** Complete pooling does as well at first, when the task is to find the best agency. But
# it can never tell that agency's advertisements apart, so its regret a round stops falling. With
# the spread fixed the model is linear and Gaussian, and `LinearThompson` plays it in closed form.

# %% tags=["answer"]
siblings = agency[:, None] == agency
fixed = {
    "spread of 0.3": pb.policies.LinearThompson(prior_covariance=siblings + 0.3**2 * np.eye(50)),
    "complete pooling": pb.policies.LinearThompson(prior_covariance=siblings),
}
long = pb.simulate(model, arms, policies=fixed, **RUN | {"horizon": 15 * HORIZON})
pb.plot_regret(long, cumulative=False, log=True)
plt.show()
