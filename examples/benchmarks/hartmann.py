"""A Gaussian process on Hartmann's six-dimensional function, beside BoTorch's Thompson sampling.

Both get the same 12 first points and the same noise. Both have a squared exponential kernel, with
a lengthscale for each input. BoTorch has its defaults, under which the likeliest lengthscale is 0.5
beforehand, as the median is here. `--library botorch` needs BoTorch, and not pmbandit.
"""

import argparse
import time
import warnings

import numpy as np

HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
STEEPNESS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)
BEST, NOISE, FIRST = 3.32237, 0.1, 12


def hartmann(x):
    return HEIGHTS @ np.exp(-(STEEPNESS * (x - CENTRES) ** 2).sum(axis=1))


class Ours:
    def __init__(self, seed):
        import pymc as pm

        import pmbandit as pb

        if not hasattr(Ours, "model"):
            with pm.Model() as Ours.model:
                x, y = pm.Data("x", np.zeros((0, 6))), pm.Data("y", np.zeros(0))
                scales = pm.LogNormal("scales", np.log(0.5), 0.7, shape=6)
                kernel = pm.LogNormal("amplitude", -0.5, 0.7) ** 2 * pm.gp.cov.ExpQuad(6, scales)
                mean = pm.gp.mean.Constant(pm.Normal("level"))
                process = pm.gp.Marginal(mean_func=mean, cov_func=kernel)
                process.marginal_likelihood("f", x, y, sigma=pm.LogNormal("sigma", -2, 0.5))
        self.bandit = pb.Bandit(Ours.model, pb.Box(x=(0, np.ones(6))), random_seed=seed)
        self.seen = 0

    def next(self, x, y):
        self.learn(x, y)
        return self.bandit.ask().action["x"]

    def recommended(self, x, y):
        self.learn(x, y)
        return self.bandit.recommend(draws=100).action["x"]

    def learn(self, x, y):
        self.bandit.observe({"x": x[self.seen :], "y": y[self.seen :]})
        self.seen = len(y)

    @property
    def doubts(self):
        return int(self.bandit.decisions["doubtful"].sum())


class BoTorch:
    doubts = 0

    def __init__(self, seed):
        import torch

        torch.set_num_threads(1)
        torch.manual_seed(seed)

    def next(self, x, y):
        from botorch.acquisition.thompson_sampling import PathwiseThompsonSampling

        return self.maximum(PathwiseThompsonSampling, x, y)

    def recommended(self, x, y):
        from botorch.acquisition import PosteriorMean

        return self.maximum(PosteriorMean, x, y)

    def maximum(self, acquisition, x, y):
        import torch
        from botorch.fit import fit_gpytorch_mll
        from botorch.models import SingleTaskGP
        from botorch.optim import optimize_acqf
        from gpytorch.mlls import ExactMarginalLogLikelihood

        model = SingleTaskGP(torch.tensor(x), torch.tensor(y[:, None]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        bounds = torch.tensor([[0.0] * 6, [1.0] * 6], dtype=torch.double)
        best, _ = optimize_acqf(acquisition(model), bounds, q=1, num_restarts=10, raw_samples=512)
        return best[0].numpy()


def run(player, seed, evaluations):
    """Return the recommended point's regret, and the mean processor time of the last 20 rounds."""
    rng, seconds = np.random.default_rng(seed), []
    x, noise = rng.uniform(size=(FIRST, 6)), NOISE * rng.normal(size=evaluations)
    while True:
        y = np.array([*map(hartmann, x)]) + noise[: len(x)]
        if len(x) == evaluations:
            return BEST - hartmann(player.recommended(x, y)), np.mean(seconds[-20:])
        start = time.process_time()
        x = np.vstack([x, player.next(x, y)])
        seconds.append(time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", choices=["pmbandit", "botorch"], default="pmbandit")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--quick", action="store_true", help="one short run")
    options, results = parser.parse_args(), []
    warnings.simplefilter("ignore")  # Doubtful draws are counted.
    for seed in [0] if options.quick else options.seeds:
        player = {"pmbandit": Ours, "botorch": BoTorch}[options.library](seed)
        results.append(run(player, seed, FIRST + 2 if options.quick else 100))
        regret, seconds = results[-1]
        line = f"seed {seed}: regret {regret:.3f}, {seconds:.2f} s a round, {player.doubts} doubts"
        print(line, flush=True)
    regrets, seconds = np.transpose(results)
    error = regrets.std() / np.sqrt(max(len(regrets) - 1, 1))
    print(f"regret {regrets.mean():.2f} ± {error:.2f}, {seconds.mean():.2f} s a round")


if __name__ == "__main__":
    main()
