"""An e-mail campaign, from launch to report. The shop is made up.

Each day a batch of customers in two segments gets one of several subject lines. Purchases come up
to three days later, and nothing is heard of the rest. A guardrail limits unsubscribes, a tenth of
the customers keep the old line as a holdout, and a new line arrives in the third week.
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

CONTROL, NEW_LINE = "Our weekly picks", "Back in stock"
SEGMENTS = ["new", "loyal"]
TRUTH = pd.DataFrame(
    {
        CONTROL: [0.04, 0.06, 0.004],
        "10% off today": [0.10, 0.06, 0.006],
        "LAST CHANCE!!!": [0.13, 0.15, 0.06],
        NEW_LINE: [0.05, 0.13, 0.004],
    },
    [*SEGMENTS, "unsubscribe"],
).T
BEST = {"new": "10% off today", "loyal": NEW_LINE}
"""The line that sells most breaks the limit."""


def build_model(lines):
    with pm.Model(coords={"lines": lines, "segments": SEGMENTS}) as model:
        line, segment = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("line", "segment"))
        bought, left = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("bought", "left"))
        appeal = pm.Beta("appeal", 2, 25, dims=("lines", "segments"))
        annoyance = pm.Beta("annoyance", 1, 120, dims="lines")
        pm.Bernoulli(
            "buys", pm.Deterministic("purchase_rate", appeal[line, segment]), observed=bought
        )
        pm.Bernoulli("leaves", pm.Deterministic("unsubscribe_rate", annoyance[line]), observed=left)
    return model


def open_bandit(lines, storage, clock, seed):
    return pb.Bandit(
        build_model(lines),
        {"line": lines},
        reward="purchase_rate",
        constraints=[pb.Constraint("unsubscribe_rate", upper=0.02, probability=0.8)],
        fallback=CONTROL,
        floor=dict.fromkeys(lines, 0.03) | {CONTROL: 0.1},
        deadline=[pb.Deadline("1D", {"left": 0}), pb.Deadline("3D", {"bought": 0})],
        storage=storage,
        reconfigure=True,  # A new line needs a floor too.
        clock=clock,
        random_seed=seed,
    )


def responses(decisions, day, rng):
    """Return what the shop will hear, and on which day."""
    sends = pd.DataFrame([{"id": each.id, **each.action, **each.context} for each in decisions])
    rates = np.array([TRUTH.at[line, part] for line, part in sends[["line", "segment"]].values])
    buyers = sends[rng.random(len(sends)) < rates]
    leavers = sends[rng.random(len(sends)) < TRUTH["unsubscribe"][sends["line"]].to_numpy()]
    purchases = buyers[["id"]].assign(bought=1, day=day + rng.integers(1, 4, len(buyers)))
    return [purchases, leavers[["id"]].assign(left=1, day=day + 1)]


def run(storage, days, sends, seed):
    def clock():
        return datetime(2030, 3, 4, 9, tzinfo=UTC) + timedelta(days=day)

    day, rng, news = 0, np.random.default_rng(seed), []
    bandit = open_bandit([line for line in TRUTH.index if line != NEW_LINE], storage, clock, seed)
    for day in range(days + 3):
        if day == days // 2:
            bandit = open_bandit([*TRUTH.index], storage, clock, seed)
        if news:
            bandit.tell_table(pd.concat(news).query(f"day == {day}"))
        if day < days:
            customers = pd.DataFrame({"segment": rng.choice(SEGMENTS, sends, p=[0.6, 0.4])})
            news += responses(bandit.ask_batch(customers), day, rng)
    return bandit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=28)
    parser.add_argument("--sends", type=int, default=500, help="a day")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--report", default="email_campaign.html")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.days, options.sends = 4, 100

    with tempfile.TemporaryDirectory() as folder:
        bandit = run(Path(folder, "campaign.db"), options.days, options.sends, options.seed)
        shares = bandit.decisions["action_line"].value_counts(normalize=True)
        print(f"Share of the sends:\n{shares.round(3).to_string(header=False)}\n")
        columns = ["mean", "lift", "lower", "upper", "probability_better", "probability_safe"]
        print(bandit.compare(CONTROL, by="segment")[columns].round(3).to_string(), "\n")
        policies = {"old line": CONTROL, "what was learnt": bandit}
        print(bandit.evaluate(policies, payoff="bought").iloc[:, :4].round(3).to_string(), "\n")
        for segment, best in BEST.items():
            found = bandit.recommend({"segment": segment}).action["line"]
            print(
                f"For {segment} customers it recommends {found!r}. The best safe line is {best!r}."
            )
        bandit.report(options.report, baseline=CONTROL, title="Spring subject lines")
        print(f"Saved {options.report}")


if __name__ == "__main__":
    main()
