"""A literal reading of the eluder dimension, and exact Thompson samplers. None uses pmbandit."""

from itertools import combinations, permutations

import numpy as np


def independent(rows, action, previous, squared_scale):
    return any(
        sum((f[a] - g[a]) ** 2 for a in previous) <= squared_scale < (f[action] - g[action]) ** 2
        for f, g in combinations(rows, 2)
    )


def brute_force_dimension(rows, epsilon):
    """For whole-number rows, squared distances are whole, so these are all the ε'² that matter."""
    count, widest = len(rows[0]), int(np.ptp(rows))
    scales = [epsilon**2, *(s for s in range(widest**2) if s > epsilon**2)]
    for length in range(count, 0, -1):
        for sequence in permutations(range(count), length):
            for scale in scales:
                if all(independent(rows, a, sequence[:i], scale) for i, a in enumerate(sequence)):
                    return length
    return 0


def finite_thompson(table, noise, log_density, horizon, trials, rng):
    """Return truths, and (trials × rounds) actions, rewards and regrets, under a uniform prior."""
    truths = rng.integers(len(table), size=trials)
    log_weights = np.zeros((trials, len(table)))
    actions, rewards = np.empty((trials, horizon), int), np.empty((trials, horizon))
    for t in range(horizon):
        drawn = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)
        actions[:, t] = table[drawn].argmax(axis=1)
        rewards[:, t] = noise(table[truths, actions[:, t]])
        log_weights += log_density(rewards[:, t, None], table[:, actions[:, t]].T)
    regrets = table[truths].max(axis=1)[:, None] - table[truths[:, None], actions]
    return truths, actions, rewards, regrets


def normal_thompson(table, sigma, horizon, trials, rng):
    return finite_thompson(
        table,
        lambda mean: rng.normal(mean, sigma),
        lambda reward, mean: -((reward - mean) ** 2) / (2 * sigma**2),
        horizon,
        trials,
        rng,
    )


def laplace_thompson(table, scale, horizon, trials, rng):
    """Laplace noise of scale s is (4s², √2 s)-sub-exponential: 1/(1 − x) ≤ e^(2x) up to x = ½."""
    return finite_thompson(
        table,
        lambda mean: rng.laplace(mean, scale),
        lambda reward, mean: -np.abs(reward - mean) / scale,
        horizon,
        trials,
        rng,
    )


def beta_bernoulli_regrets(arms, horizon, trials, rng):
    truth, each = rng.random((trials, arms)), np.arange(trials)
    counts, regrets = np.ones((2, trials, arms)), np.empty((trials, horizon))
    for t in range(horizon):
        arm = rng.beta(counts[1], counts[0]).argmax(axis=1)
        counts[(rng.random(trials) < truth[each, arm]).astype(int), each, arm] += 1
        regrets[:, t] = truth.max(axis=1) - truth[each, arm]
    return regrets


def gaussian_regrets(covariance, sigma, horizon, trials, rng):
    root, each = np.linalg.cholesky(covariance), np.arange(trials)
    truth = rng.normal(size=(trials, len(root))) @ root.T
    precision = np.tile(np.linalg.inv(covariance), (trials, 1, 1))
    shift, regrets = np.zeros((trials, len(root), 1)), np.empty((trials, horizon))
    for t in range(horizon):
        jitter = np.linalg.cholesky(precision) @ rng.normal(size=shift.shape)
        arm = np.linalg.solve(precision, shift + jitter)[..., 0].argmax(axis=1)
        precision[each, arm, arm] += sigma**-2
        shift[each, arm, 0] += rng.normal(truth[each, arm], sigma) / sigma**2
        regrets[:, t] = truth.max(axis=1) - truth[each, arm]
    return regrets
