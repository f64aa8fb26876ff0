# %% [markdown]
# # 5. Thompson sampling against UCB
#
# The other classic way to explore is optimism. An *upper confidence bound* (UCB) policy scores each
# action by its posterior mean plus some multiple of its posterior standard deviation, and plays the
# highest score.
#
# **The idea:** both methods favour actions that are promising or uncertain. UCB needs to be told
# how optimistic to be, and its regret depends on the answer. Thompson sampling does not.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (10, 3) if QUICK else (500, 50)
RUN = {"horizon": HORIZON, "trials": TRIALS, "cores": 1, "random_seed": 1}

with pm.Model() as model:
    x = pm.Data("x", np.zeros((0, 10)))
    y = pm.Data("y", np.zeros(0))
    theta = pm.Normal("theta", 0, np.sqrt(10), shape=10)
    pm.Normal("reward", x @ theta, 1, observed=y)

actions = pb.per_trial(lambda rng: {"x": rng.uniform(-1, 1, (100, 10)) / np.sqrt(10)})

# %% [markdown]
# ## Bounds that come with a proof
#
# This is the experiment of Russo and Van Roy (2014), made shorter: 100 actions with ten features
# each, and a linear reward. Both UCB policies take their multiple from a proof of low regret.

# %%
policies = {
    "Thompson sampling": "auto",
    "Gaussian UCB": pb.policies.GaussianUCB(prior_covariance=10),
    "linear UCB": pb.policies.LinearUCB(
        regularization=0.025, norm=lambda truth: np.linalg.norm(truth["theta"])
    ),
}
result = pb.simulate(model, actions, policies=policies, **RUN)
proven = pb.summarize(result)
proven[["regret", "se", "difference", "difference_se"]].round(1)

# %%
pb.plot_regret(result)
plt.show()

# %% [markdown]
# A proof needs bounds that hold for all actions in all rounds, so they are wide, and the policy
# goes on exploring long after it needs to. Thompson sampling's proof uses such bounds too, but the
# algorithm never sees them. A loose bound weakens its guarantee, and leaves its behaviour alone.
#
# ## Tuning the optimism
#
# Now drop the proof, and try several fixed multiples. Zero is the greedy policy.

# %%
multiples = [0, 0.5, 1, 2, 3, 4, 6]
tuned = {f"{m} sd": pb.policies.TunedUCB(prior_covariance=10, beta=m**2) for m in multiples}
sweep = pb.simulate(model, actions, policies=tuned, **RUN)
table = pb.summarize(sweep)
table[["regret", "se", "worst"]].round(1)

# %%
_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.axhline(proven.loc["Thompson sampling", "regret"], label="Thompson sampling")
ax.errorbar(multiples, table["regret"], table["se"], color="C1", marker="o", capsize=3, label="UCB")
ax.set(xlabel="optimism, in standard deviations", ylabel="total regret, ± one standard error")
ax.set_yscale("log")
ax.set_yticks([50, 100, 200, 400, 800], [50, 100, 200, 400, 800])
ax.minorticks_off()
ax.legend()
plt.show()

# %% [markdown]
# Well tuned, UCB beats Thompson sampling, as it does in the paper. With too little optimism or too
# much, it loses. Finding the good range took a simulator of the problem.

# %% [markdown]
# ## Exercise 1
#
# Does the best multiple depend on the horizon? Use the sweep that we have.

# %% [markdown] tags=["answer"]
# **Answer.** Yes. What exploring teaches pays off only in later rounds, so a very short run calls
# for less optimism. None of these policies knows the horizon, so the first rounds of a long
# run are a short run.

# %% tags=["answer"]
for horizon in (10, 500):
    totals = pb.summarize(sweep.isel(round=slice(horizon)))["regret"]
    print(f"Over {horizon} rounds, the best is {totals.idxmin()}.")

# %% [markdown]
# ## Exercise 2
#
# Let the outcomes arrive in batches of 100 rounds. Which method suffers more?

# %% [markdown] tags=["answer"]
# **Answer.** UCB. It is deterministic, so with no news it plays one action for the whole batch,
# and learns about one direction out of ten. Thompson sampling draws afresh in each round, which
# spreads a batch over all the plausible actions. The ranking is reversed.

# %% tags=["answer"]
rivals = {"Thompson sampling": "auto", "UCB, 2 sd": tuned["2 sd"]}
batched = pb.simulate(model, actions, policies=rivals, feedback=pb.Feedback(batch=100), **RUN)
pb.summarize(batched)[["regret", "se", "difference", "difference_se"]].round(1)
