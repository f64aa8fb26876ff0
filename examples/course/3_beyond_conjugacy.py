# %% [markdown]
# # 3. Beyond conjugacy
#
# Fifteen banners are described by three features each, and the chance of a click is logistic in
# those features. This is a *generalised linear* bandit, and its posterior has no closed form. The
# usual shortcut is the *Laplace approximation*: a normal at the posterior's mode, with the
# curvature found there.
#
# **The idea:** Laplace is good enough when each outcome says little, and poor when one outcome can
# rule out half of the prior.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import special, stats

import pmbandit as pb

QUICK = False  # True only checks that the code works, with runs too small to show anything.
HORIZON, TRIALS = (10, 3) if QUICK else (200, 40)
RUN = {"horizon": HORIZON, "trials": TRIALS, "cores": 1, "random_seed": 1}

# %% [markdown]
# ## One coefficient, by brute force
#
# Let β have a standard normal prior, and let a click have probability sigmoid(βx). We have seen
# three clicks in three showings. On a grid, the exact posterior is easy to compute.

# %%
grid = np.linspace(-4, 4, 4001)


def exact_and_laplace(x, clicks, misses):
    """Return the posterior's density on the grid, and the normal that approximates it."""
    chance = special.expit(grid * x)
    density = stats.norm.pdf(grid) * chance**clicks * (1 - chance) ** misses
    peak = density.argmax()
    curvature = 1 + (clicks + misses) * x**2 * chance[peak] * (1 - chance[peak])
    return density / np.trapezoid(density, grid), stats.norm(grid[peak], curvature**-0.5)


def compare_densities(ax, x, clicks, misses):
    exact, laplace = exact_and_laplace(x, clicks, misses)
    ax.plot(grid, exact, label="exact")
    ax.plot(grid, laplace.pdf(grid), "--", label="Laplace")
    ax.set(xlabel="β", ylabel="density", title=f"x = {x}: {clicks} clicks, {misses} misses")
    ax.legend()
    negative = np.trapezoid(exact * (grid < 0), grid)
    print(f"{ax.get_title()}. P(β < 0) is {negative:.3f}; Laplace says {laplace.cdf(0):.3f}.")


_, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
compare_densities(axes[0], x=1, clicks=3, misses=0)
compare_densities(axes[1], x=10, clicks=3, misses=0)
plt.show()

# %% [markdown]
# With a weak feature the two curves nearly coincide. With a strong one, the clicks build a wall at
# zero and say little about how large β is. A symmetric curve cannot have a wall, so Laplace keeps
# drawing negative values that the data have ruled out.
#
# ## Does it cost regret?
#
# We play one model on weak features, and then on the same features times ten.

# %%
with pm.Model() as model:
    x = pm.Data("x", np.zeros((0, 3)))
    y = pm.Data("y", np.zeros(0, dtype=int))
    intercept = pm.StudentT("intercept", nu=4, sigma=1.5)
    beta = pm.StudentT("beta", nu=4, sigma=1.5, shape=3)
    pm.Bernoulli("click", logit_p=intercept + x @ beta, observed=y)

features = np.random.default_rng(1).uniform(-0.5, 0.5, (15, 3))
banners = {"weak": {"x": features}, "strong": {"x": 10 * features}}
policies = {"exact": "auto", "Laplace": pb.policies.Laplace()}
COLUMNS = ["regret", "se", "difference", "difference_se"]

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, (strength, actions) in zip(axes, banners.items(), strict=True):
    result = pb.simulate(model, actions, policies=policies, **RUN)
    print(f"\n{strength} features\n{pb.summarize(result)[COLUMNS].round(1)}")
    pb.plot_regret(result, ax=ax).set_title(f"{strength.capitalize()} features")
plt.show()

# %% [markdown]
# On weak features the two are close. On strong ones Laplace loses about twice as much as exact
# sampling, since it keeps acting on values that the data have ruled out.
#
# ## Other shortcuts
#
# Laplace is one of several *approximate samplers*. *Langevin* takes noisy steps up the gradient
# from its last draw. The *bootstrap* reweights the rows and shifts the prior at random, and takes
# the mode of the result. Each of them runs on any model with continuous parameters.

# %%
samplers = {
    "exact": "auto",
    "Langevin": pb.approximate.Langevin(),
    "bootstrap": pb.approximate.Bootstrap(),
}
result = pb.simulate(model, banners["strong"], policies=samplers, **RUN | {"trials": TRIALS // 2})
pb.summarize(result)[[*COLUMNS, "ms_per_decision"]].round(1)

# %% [markdown]
# Regret is a blunt test of a sampler, since it is noisy, and wrong draws can be lucky. To see the
# draws themselves, we go back to the one coefficient and its wall at zero. A sampler of your own is
# a function of the log posterior and of its last draw, as `random_walk` is here.

# %%
with pm.Model() as single:
    feature, click = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0, dtype=int))
    pm.Bernoulli("click", logit_p=pm.Normal("beta") * feature, observed=click)


def random_walk(target, position, rng):
    """Make 30 Metropolis steps."""
    logp, _ = target.logp_and_grad(position)
    for _ in range(30):
        proposal = position + rng.normal(size=target.size)
        proposed_logp, _ = target.logp_and_grad(proposal)
        if np.log(rng.random()) < proposed_logp - logp:
            position, logp = proposal, proposed_logp
    return position


three_clicks = {"x": [10.0] * 3, "y": [1] * 3}
shown = {"Laplace": pb.approximate.Laplace(), **samplers, "random walk": random_walk}
_, axes = plt.subplots(1, 5, figsize=(12, 2.8), sharey=True, layout="constrained")
for ax, (name, sampler) in zip(axes, shown.items(), strict=True):
    bandit = pb.Bandit(single, {"x": [-1, 1]}, three_clicks, sampler=sampler, random_seed=1)
    draws = np.array([bandit.ask().theta["beta"] for _ in range(20 if QUICK else 1000)])
    ax.hist(draws, bins=np.arange(-1, 3.1, 0.2), density=True, alpha=0.6)
    ax.plot(grid, exact_and_laplace(10, clicks=3, misses=0)[0], color="black")
    ax.set(title=f"{name}: {np.mean(draws < 0):.0%} below 0", xlabel="β", xlim=(-1, 3))
plt.show()

# %% [markdown]
# The black curve is the exact posterior. Each shortcut errs in its own way. Laplace crosses the
# wall. The bootstrap respects it, but crowds against it, and so is too sure that β is small. The
# two Markov chains come close, as long as their steps suit the posterior's width.

# %% [markdown]
# ## Exercise 1
#
# Does more data cure the approximation? Keep x = 10, and try 100 clicks with no miss, then 90
# clicks with 10 misses.

# %% [markdown] tags=["answer"]
# **Answer.** Only data of both kinds does. Misses build a second wall, and between two walls the
# posterior becomes nearly normal. Clicks alone leave it lopsided. A bandit that has found a
# banner that nearly always works collects little else, so it can stay in the bad case.

# %% tags=["answer"]
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
compare_densities(axes[0], x=10, clicks=100, misses=0)
compare_densities(axes[1], x=10, clicks=90, misses=10)
axes[0].set_xlim(-1, 4)
axes[1].set_xlim(0, 0.5)
plt.show()

# %% [markdown]
# ## Exercise 2
#
# Laplace explores too much on strong features. Does halving its standard deviations help?

# %% [markdown] tags=["answer"]
# **Answer.** Yes, and here it even edges past exact sampling: see the table for strong features.
# But the factor is now a knob that must be tuned for each problem, by a simulation like this one.
# Lesson 6 shows what happens when draws are too narrow.

# %% tags=["answer"]
narrower = {"Laplace, halved": pb.policies.Laplace(scale=0.5)}
result = pb.simulate(model, banners["strong"], policies=narrower, **RUN)
pb.summarize(result)[["regret", "se"]].round(1)
