"""Linear Gaussian models with many correlated parameters, whose posterior has a closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import linalg, sparse

from tests.generated.case import Arrays, Case
from tests.generated.chance import log_uniform, pick, rounded, unit

MOST_ROWS = 4000
MOST_FEATURES = 140
"""A dense design costs rows × parameters for every gradient."""


class Design(NamedTuple):
    """A prior precision and a design matrix, and the same model for PyMC.

    `declare` takes the columns as pm.Data, and returns the mean. `shapes` gives the free variables
    in the order of the matrices.
    """

    text: str
    shapes: dict[str, tuple[int, ...]]
    precision: np.ndarray
    columns: Arrays
    matrix: sparse.csr_array
    declare: Callable


def _indicators(index, count):
    return sparse.eye_array(count, format="csr")[index]


def _plays(count, rows, rng):
    shares = rng.dirichlet(np.full(count, pick(rng, {50.0: 1, 1.0: 1})))
    return rng.choice(count, rows, p=shares)


def _intercept_and_effects(counts, rows, scale, rng):
    wide = rounded(scale * pick(rng, {1: 1, 10: 2}))
    columns = {name: _plays(count, rows, rng) for name, count in counts.items()}
    blocks = [np.ones((rows, 1)), *(_indicators(columns[name], counts[name]) for name in counts)]

    def declare(**data):
        effects = [pm.Normal(f"by_{n}", 0, scale, shape=counts[n])[data[n]] for n in counts]
        return pm.Normal("a", 0, wide) + sum(effects)

    terms = " + ".join(f"by_{name}[{name} of {count}]" for name, count in counts.items())
    return Design(
        f"f = a + {terms}; a ~ Normal(0, {wide:g}); effects ~ Normal(0, {scale:g})",
        {"a": (), **{f"by_{name}": (count,) for name, count in counts.items()}},
        np.diag(np.append(wide, np.full(sum(counts.values()), scale)) ** -2.0),
        columns,
        sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr"),
        declare,
    )


def many_arms(size, rows, scale, rng):
    return _intercept_and_effects({"arm": size - 1}, rows, scale, rng)


def crossed_effects(size, rows, scale, rng):
    arms = int(size * rng.uniform(0.1, 0.5))
    return _intercept_and_effects({"arm": arms, "segment": size - 1 - arms}, rows, scale, rng)


def collinear_regression(size, rows, scale, rng):
    size = min(size, MOST_FEATURES)
    rows, factors = min(rows, 3 * size // 2), pick(rng, {1: 1, 3: 1, 10: 1})
    own = pick(rng, {0.3: 1, 0.1: 1, 0.03: 1})
    shared = rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, size)) / np.sqrt(factors)
    x = shared + own * rng.normal(size=(rows, size))
    sd = rounded(scale / np.sqrt(size))
    return Design(
        f"f = x @ w; {size} features from {factors} factors + {own} noise; w ~ Normal(0, {sd:g})",
        {"w": (size,)},
        np.eye(size) / sd**2,
        {"x": x},
        sparse.csr_array(x),
        lambda x: x @ pm.Normal("w", 0, sd, shape=size),
    )


def random_walk(size, rows, scale, rng):
    step, time = rounded(scale / np.sqrt(size)), np.sort(_plays(size, rows, rng))
    steps = (np.eye(size) - np.eye(size, k=-1)) / np.append(scale, np.full(size - 1, step))[:, None]

    def declare(time):
        start = pm.Normal.dist(0, scale)
        return pm.GaussianRandomWalk("level", 0, step, init_dist=start, shape=size)[time]

    return Design(
        f"f = level[time of {size}]; level[0] ~ Normal(0, {scale:g}); steps of sd {step:g}",
        {"level": (size,)},
        steps.T @ steps,
        {"time": time},
        _indicators(time, size),
        declare,
    )


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """A Normal posterior with covariance ``root @ root.T``, seen along some `directions`."""

    shapes: dict[str, tuple[int, ...]]
    mean: np.ndarray
    root: np.ndarray
    directions: Arrays
    effective_size: float = np.inf

    def scores(self, theta, rng):
        flat = np.column_stack([theta[name] for name in self.shapes]) - self.mean
        return {
            name: flat @ direction / np.linalg.norm(direction @ self.root)
            for name, direction in self.directions.items()
        }

    def draw(self, count, rng):
        flat = self.mean + rng.normal(size=(count, len(self.mean))) @ self.root.T
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(flat, ends[:-1], axis=1), strict=True)
        return {name: part.reshape(count, *shape) for (name, shape), part in parts}


def closed_form(design, y, noise, rng):
    matrix = design.matrix
    curvatures, vectors = linalg.eigh(design.precision + (matrix.T @ matrix).toarray() / noise**2)
    root = vectors / np.sqrt(curvatures)
    names = [
        f"{name}[{place}]" if shape else name
        for name, shape in design.shapes.items()
        for place in range(np.prod(shape, dtype=int))
    ]
    places = [0, *rng.choice(np.arange(1, len(names)), 3, replace=False)]
    directions = {names[place]: 1.0 * (np.arange(len(names)) == place) for place in places}
    directions |= {
        "loosest": vectors[:, 0],
        "stiffest": vectors[:, -1],
        "f": matrix[[-1]].toarray()[0],
    }
    return ClosedForm(design.shapes, root @ (root.T @ (matrix.T @ y)) / noise**2, root, directions)


def gaussian_case(key, rng):
    size = int(log_uniform(rng, *pick(rng, {(50, 200): 14, (200, 600): 5, (600, 2000): 1})))
    rows, scale = min(int(size * log_uniform(rng, 0.5, 20)), MOST_ROWS), unit(rng)
    family = pick(rng, {many_arms: 3, crossed_effects: 2, collinear_regression: 2, random_walk: 2})
    design, noise = family(size, rows, scale, rng), rounded(scale * log_uniform(rng, 0.1, 2))
    rows, size = design.matrix.shape
    truth = linalg.solve_triangular(linalg.cholesky(design.precision), rng.normal(size=size))
    history = {**design.columns, "y": design.matrix @ truth + noise * rng.normal(size=rows)}

    def build():
        with pm.Model() as model:
            data = {name: pm.Data(name, values[:0]) for name, values in history.items()}
            y = data.pop("y")
            pm.Normal("outcome", pm.Deterministic("f", design.declare(**data)), noise, observed=y)
        return model

    summary = f"y ~ Normal(f, {noise:g}); {design.text}; {size} parameters, {rows} rows"
    return Case(
        key=key,
        summary=summary,
        description=summary.replace("; ", "\n"),
        build=build,
        size=size,
        actions={name: values[-2:] for name, values in design.columns.items()},
        history=history,
        oracle=closed_form(design, history["y"], noise, rng),
    )
