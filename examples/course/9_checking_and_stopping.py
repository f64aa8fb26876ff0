# %% [markdown]
# # 9. Checking the model, and when to stop
#
# Sooner or later someone asks which page won. Here there are two, the present page A and a
# challenger B. They share 200 visitors a day, and we look at the results every evening.
#
# **The idea:** a posterior probability answers one look, under a model that is right. A decision to
# stop must allow for all the looks, and for the model being wrong.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
DAYS, RUNS = (3, 2) if QUICK else (14, 20)

pages = {"arm": ["A", "B"]}
with pm.Model(coords={"variant": pages["arm"]}) as model:
    arm = pm.Data("arm", np.zeros(0, dtype=int))
    won = pm.Data("won", np.zeros(0, dtype=int))
    p = pm.Beta("p", 1, 1, dims="variant")
    pm.Bernoulli("win", p[arm], observed=won)

# A bandit warns when its model fails the check. In this lesson we read the check ourselves.
warnings.filterwarnings("ignore", category=pb.ModelWarning)


def play_day(bandit, rates, rng):
    """Choose a page for each of the day's visitors, and report who bought."""
    decisions = bandit.ask_batch(200)
    bandit.tell_batch(decisions, [rng.random() < rates[each.index] for each in decisions])


# %% [markdown]
# ## Looking every day
#
# Both pages sell to one visitor in ten, so neither is better. A tempting rule is to stop once a
# page has a 95% chance of being the best. We repeat the experiment, and follow that chance. Each
# evening we also ask for pmbandit's own `verdict`.

# %%
chances, statuses = np.empty((RUNS, DAYS)), np.empty((RUNS, DAYS), dtype=object)
for run in range(RUNS):
    bandit, rng = pb.Bandit(model, pages, random_seed=run), np.random.default_rng(run)
    for day in range(DAYS):
        play_day(bandit, [0.1, 0.1], rng)
        chances[run, day] = bandit.probability_best()["B"]
        statuses[run, day] = bandit.verdict("A").status

is_fooled = (np.abs(chances - 0.5) > 0.45).any(axis=1)
print(f"The 95% rule names a winner in {is_fooled.sum()} of {RUNS} runs.")
print(f"The verdict names one in {(statuses == 'winner').any(axis=1).sum()}.")

_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for curve, fooled in zip(chances, is_fooled, strict=True):
    ax.plot(range(1, DAYS + 1), curve, color="C3" if fooled else "0.7", linewidth=1)
for level in (0.05, 0.95):
    ax.axhline(level, color="black", linestyle="--")
ax.set(xlabel="day", ylabel="chance that B is the best", xticks=range(1, DAYS + 1))
ax.set_title("Two equal pages: the red runs cross a line")
plt.show()

# %% [markdown]
# The chance never settles at a half. It wanders, and with enough looks it crosses any line. The
# verdict asks for a lead so large that a month of daily looks seldom finds one by luck.
#
# ## When the model is wrong
#
# The pages are still equal, but now the season lifts both from 5% to 20%. The model says that a
# page's rate never changes. So whichever page is shown more in the later days looks better, and is
# then shown more still.

# %%
season = np.linspace(0.05, 0.2, 14)
bandit, rng = pb.Bandit(model, pages, random_seed=1), np.random.default_rng(1)
for rate in season:
    play_day(bandit, [rate, rate], rng)

bandit.summary().round(3)

# %% [markdown]
# The posterior is sure of a difference that does not exist, and a better sampler would not help.
# `check` compares the model with the data, and says what it found.

# %%
check = bandit.check()
pb.plots.plot_check(check, test="trend")
plt.show()
check

# %% [markdown]
# The verdict heeds the check. When that fails, it compares only visitors of the same day, for whom
# the season was the same.

# %%
bandit.verdict("A")

# %% [markdown]
# ## A real winner
#
# Now B does sell half as much again, in the same rising season. A comparison within a day needs
# visitors on both pages, and Thompson sampling soon starves the loser. A *floor* gives each page at
# least a tenth of them.

# %%
bandit, rng = pb.Bandit(model, pages, floor=0.1, random_seed=1), np.random.default_rng(1)
for rate in np.linspace(0.05, 0.2, 3 if QUICK else 30):
    play_day(bandit, [rate, 1.5 * rate], rng)
    verdict = bandit.verdict("A")
    if verdict.status == "winner":
        break

print(f"We stop after {len(bandit.history) // 200} days.")
verdict

# %% [markdown]
# ## Exercise 1
#
# What does the floor cost, and what does it buy? Let the rates be a steady 0.1 and 0.15, and
# rehearse a month with `pb.plan`, with the floor and without it.

# %% [markdown] tags=["answer"]
# **Answer.** It buys a verdict, sooner and more often. It costs regret for as long as the
# experiment runs: a tenth of 200 visitors see a page that is worse by 0.05, which is a sale a day.
# Earning during an experiment and learning who won are different aims.

# %% tags=["answer"]
month = {"batch": 200, "periods": 3 if QUICK else 30, "trials": RUNS // 2, "random_seed": 1}
for floor in (None, 0.1):
    print(f"\nWith floor={floor}:")
    print(pb.plan(model, pages, truth={"p": [0.1, 0.15]}, baseline="A", floor=floor, **month))

# %% [markdown]
# ## Exercise 2
#
# Mend the model, so that it passes its check in the rising season with two equal pages.

# %% [markdown] tags=["answer"]
# **Answer.** Give the log odds a slope over the days. The day is a *context*: we know it before we
# choose, and cannot change it. The slope then explains the rise, and neither page gets the credit.

# %% tags=["answer"]
with pm.Model(coords={"variant": pages["arm"]}) as mended:
    arm, day = pm.Data("arm", np.zeros(0, dtype=int)), pm.Data("day", np.zeros(0))
    logit = pm.Normal("level", -2, 1.5, dims="variant")[arm] + pm.Normal("slope", 0, 0.2) * day
    pm.Bernoulli("win", logit_p=logit, observed=pm.Data("won", np.zeros(0, dtype=int)))

bandit, rng = pb.Bandit(mended, pages, random_seed=1), np.random.default_rng(1)
for day, rate in enumerate(season):
    decisions = bandit.ask_batch(pd.DataFrame({"day": [day] * 200}))
    bandit.tell_batch(decisions, rng.random(200) < rate)

print(bandit.check())
bandit.summary({"day": 13}).round(3)
