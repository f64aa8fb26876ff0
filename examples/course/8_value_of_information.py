# %% [markdown]
# # 8. The value of information
#
# Thompson sampling plays an action as often as it may be the best. It never asks what a play would
# teach, or whether there is time left to use the lesson.
#
# **The idea:** information is worth the gain from the choices that it changes, times the number of
# choices still to come. A posterior lets us work that out.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (10, 3) if QUICK else (200, 40)
RUN = {"trials": TRIALS, "cores": 1, "random_seed": 1, "reward": "profit"}

with pm.Model() as model:
    design = pm.Data("design", np.zeros(0, dtype=int))
    is_survey = pm.Data("is_survey", np.zeros(0))
    appeal = pm.Normal("appeal", 0, 1, shape=5)[design]
    noise = pm.math.switch(is_survey, 0.3, 10)
    pm.Normal("reading", appeal, noise, observed=pm.Data("y", np.zeros(0)))
    pm.Deterministic("profit", pm.math.switch(is_survey, -2, appeal))

actions = {"design": [*range(5)] * 2, "is_survey": [0] * 5 + [1] * 5}

# %% [markdown]
# ## An action that is never the best
#
# A shop has five designs. Each day it sells one, and the day's takings are so noisy that they say
# almost nothing. Or it closes for the day, pays 2, and surveys one design, which says nearly all.
#
# Knowing every appeal would raise a day's expected profit from 0 to the mean of the best of five
# standard normals. Five surveys cost about five days of that, plus their fees.

# %%
gain = np.random.default_rng(1).normal(size=(100_000, 5)).max(axis=1).mean()
print(f"Knowing is worth {gain:.2f} a day, which repays five surveys in {10 / gain + 5:.0f} days.")

# %% [markdown]
# A survey is almost never the most profitable action under a draw, so Thompson sampling runs
# none. `InformationDirected` weighs each action's regret against what it reveals of the best one.
# `Lookahead` weighs it against the rounds that are left.

# %%
policies = {
    "Thompson sampling": "auto",
    "information-directed": pb.rules.InformationDirected(),
    "look-ahead": pb.rules.Lookahead(),
}
result = pb.simulate(model, actions, policies=policies, horizon=HORIZON, **RUN)
table = pb.summarize(result)[["regret", "se"]]
table["surveys"] = result["action_is_survey"].sum("round").mean("trial").to_series()
table.round(1)

# %%
pb.plot_regret(result)
plt.show()

# %% [markdown]
# Both rules start worse than Thompson sampling. They pay for their surveys early, and then have
# little left to regret.

# %% [markdown]
# ## Exercise 1
#
# The shop will close for good in three days. Who still runs surveys?

# %% [markdown] tags=["answer"]
# **Answer.** `InformationDirected`, which knows no horizon. `Lookahead` sees that two days cannot
# repay a survey.

# %% tags=["answer"]
short = pb.simulate(model, actions, policies=policies, horizon=3, **RUN)
print(short["action_is_survey"].sum("round").mean("trial").to_series().round(1))

# %% [markdown]
# ## Exercise 2
#
# Now there are no surveys, profit does not matter, and the aim is to name the best design at the
# end. Does the rule that earns the most also name it best?

# %% [markdown] tags=["answer"]
# **Answer.** No. A rule that earns spends most days on its favourite, and so learns slowly about
# the runner-up. `TopTwo` gives the challenger half of the days. Its regret is the higher, but its
# *simple regret*, that of the design which it would name, tends to be the lower. Forty trials only
# hint at that: compare the standard errors, and raise `TRIALS`.

# %% tags=["answer"]
with pm.Model() as trial:
    appeal = pm.Normal("appeal", 0, 1, shape=5)[pm.Data("design", np.zeros(0, dtype=int))]
    pm.Normal("reading", pm.Deterministic("profit", appeal), 2, observed=pm.Data("y", np.zeros(0)))

rivals = {"look-ahead": pb.rules.Lookahead(), "top two": pb.rules.TopTwo()}
named = pb.simulate(trial, {"design": range(5)}, policies=rivals, horizon=HORIZON, **RUN)
pb.summarize(named)[["regret", "se", "simple_regret", "simple_se"]].round(3)
