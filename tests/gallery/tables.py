"""Synthetic tables. Whatever their length, every level of a category is in the first rows."""

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.special import expit, softmax

TOWNS = ["Oslo", "Bern", "Riga", "Cork"]
GRADES = ["poor", "fair", "good"]
MODES = ["bus", "car", "rail"]


def cycled(levels, rng, rows):
    return np.concatenate([levels, rng.choice(levels, rows)])[:rows]


def survey(rng, rows):
    x, z = rng.normal(size=(2, rows)).clip(-2.9, 2.9)
    x[:2] = -3, 3
    town = cycled(TOWNS, rng, rows)
    mean = (
        0.5
        + 0.8 * x
        - 0.4 * z
        + pd.Series(town).map(dict(zip(TOWNS, [0, 1, -1, 0.5], strict=True)))
    )
    y = rng.normal(mean, 0.7)
    trials, exposure = rng.integers(5, 30, rows), rng.uniform(0.5, 2, rows)
    grade = np.digitize(y, [0, 1.2])
    grade[:3] = range(3)
    positive = rng.gamma(4, np.exp(0.3 * mean) / 4)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "town": town,
            "y": y,
            "bought": rng.random(rows) < expit(mean),
            "trials": trials,
            "hits": rng.binomial(trials, expit(mean)),
            "exposure": exposure,
            "visits": rng.poisson(exposure * np.exp(0.5 * mean)),
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "clipped": np.clip(y, -0.5, 2),
            "positive": positive,
            "spend": positive * (rng.random(rows) < 0.7),
            "share": rng.beta(8 * expit(mean / 2), 8 * expit(-mean / 2)),
            "error": rng.uniform(0.5, 1, rows),
        }
    )


def with_basis(rng, rows):
    data, knots = survey(rng, rows), np.r_[[-4] * 3, np.linspace(-4, 4, 4), [4] * 3]
    return {
        "y": data["y"],
        "basis": BSpline.design_matrix(data["x"].clip(-4, 4), knots, 3).toarray(),
    }


def journeys(rng, rows):
    costs = rng.uniform(0, 3, (rows, 3))
    shares = softmax([0, 0.5, -0.3] - costs, axis=1)
    chosen = np.array([rng.choice(3, p=each) for each in shares])
    chosen[:3] = range(3)
    table = {f"{mode}_cost": costs[:, place] for place, mode in enumerate(MODES)}
    table |= dict(zip(MODES, rng.multinomial(20, shares).T, strict=True))
    return pd.DataFrame(table | {"mode": np.take(MODES, chosen), "people": 20})


def decay(rng, rows):
    dose, hours = rng.uniform(1, 3, rows), rng.integers(4, size=rows)
    level = rng.normal(dose * np.exp(-0.4 * (1 + hours)), 0.1)
    return pd.DataFrame({"dose": dose, "hours": hours, "level": level})
