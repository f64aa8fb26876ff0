# %% [markdown]
# # 4. Continuous actions and smoothness
#
# A dial can be set anywhere from 0 to 1. There are infinitely many actions, so we cannot try each
# even once. Learning is possible only if nearby settings have similar rewards.
#
# **The idea:** with a smooth prior, the difficulty depends on how wiggly the reward is, and not on
# how many actions there are.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (10, 3) if QUICK else (150, 15)
RUN = {"horizon": HORIZON, "trials": TRIALS, "cores": 1, "random_seed": 1}

dial = pb.Box(x=(0, 1))
with pm.Model() as model:
    x = pm.Data("x", np.zeros(0))
    y = pm.Data("y", np.zeros(0))
    f = pb.priors.gaussian_process("f", x, domain=(0, 1), amplitude=1, lengthscale=0.15)
    pm.Normal("reward", f, 0.2, observed=y)

# %% [markdown]
# ## Try it yourself
#
# The prior is a Gaussian process: a random curve whose values are strongly correlated over
# distances below the *lengthscale*. This game hides one such curve. Look for its peak in 15 tries,
# with the slider or with calls such as `game.pull(0.4)`, and then reveal it.

# %%
game = pb.play(model, dial)
game

# %% [markdown]
# ## One round
#
# The algorithm is that of lesson 1. A posterior draw is now a whole curve, and we play its highest
# point.

# %%
seen = {"x": [0.1, 0.45, 0.55, 0.95], "y": [-0.6, 0.5, 0.1, -0.3]}
pb.plots.plot_round(model, dial, seen, random_seed=1)
plt.show()

# %% [markdown]
# The new outcome narrows the belief over a whole neighbourhood. Press play to see more rounds.

# %%
pb.plots.animate_rounds(model, dial, seen, rounds=1 if QUICK else 6, random_seed=1)

# %% [markdown]
# ## More actions, no more regret
#
# We could instead cut the dial into a grid, and treat its points as unrelated arms. Both policies
# below have the right prior for each single point. Only one knows that neighbours are alike.

# %%
policies = {"smooth prior": "auto", "unrelated arms": pb.policies.IndependentThompson(noise_sd=0.2)}
tables = {
    size: pb.summarize(pb.simulate(model, {"x": np.linspace(0, 1, size)}, policies=policies, **RUN))
    for size in (5, 15, 50, 150)
}
table = pd.concat(tables, names=["points"])[["regret", "se"]]
table.round(1)

# %%
_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for name in policies:
    rows = table.xs(name, level="policy")
    ax.errorbar(rows.index, rows["regret"], rows["se"], marker="o", capsize=3, label=name)
ax.set(xscale="log", xlabel="points in the grid", ylabel="total regret, ± one standard error")
ax.set_xticks(list(tables), list(tables))
ax.legend()
plt.show()

# %% [markdown]
# With unrelated arms, regret keeps growing with the grid. With the smooth prior it levels off once
# the grid is finer than the lengthscale: further points bring no new unknowns.

# %% [markdown]
# ## Exercise 1
#
# The five-point grid shows the lowest regret. Why not use it?

# %% [markdown] tags=["answer"]
# **Answer.** Regret is measured against the best action *on offer*, and a coarse grid does not
# offer the peak. Add the gap between the peak and the best grid point, paid in every round, and
# the coarse grid is far worse than the fine one.

# %% tags=["answer"]
fine = {"x": np.linspace(0, 1, 401)}
curves = np.asarray(pb.tabulate_prior(model, fine, draws=500, random_seed=1).values)
gap = (curves.max(axis=1) - curves[:, ::100].max(axis=1)).mean()
print(f"Five points miss the peak by {gap:.2f} a round, or {gap * HORIZON:.0f} in all.")

# %% [markdown]
# ## Exercise 2
#
# Smoothness is an assumption. Let the real reward be a broad hill of height 1 at 0.25, plus a spike
# of height 2 and width 0.01 at 0.8. Where does the bandit end up?

# %% [markdown] tags=["answer"]
# **Answer.** On the hill. A few low outcomes on either side of the spike convince the model that
# nothing lies between them, so it stops looking, and is confidently wrong.


# %% tags=["answer"]
def spiky(x):
    return np.exp(-0.5 * ((x - 0.25) / 0.15) ** 2) + 2 * np.exp(-0.5 * ((x - 0.8) / 0.01) ** 2)


rng = np.random.default_rng(1)
bandit = pb.Bandit(model, dial, random_seed=1)
for _ in range(HORIZON):
    decision = bandit.ask()
    bandit.tell(decision, rng.normal(spiky(decision.action["x"]), 0.2))

ax = pb.plots.plot_posterior(bandit, outcome="y", random_seed=1)
ax.plot(fine["x"], spiky(fine["x"]), "k--", label="real reward")
ax.legend(loc="upper center", fontsize="small")
plt.show()
print(f"The bandit recommends x = {bandit.recommend().action['x']:.2f}.")
