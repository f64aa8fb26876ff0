"""Learn the best price: Thompson sampling on a PyMC demand model, against two baselines."""

import argparse

import numpy as np
import pymc as pm

import pmbandit as pb


def pricing_model():
    with pm.Model() as model:
        price = pm.Data("price", np.zeros(0))
        sold = pm.Data("sold", np.zeros(0, dtype=int))
        appeal = pm.Normal("appeal", 3, 2)
        sensitivity = pm.LogNormal("sensitivity", -1, 1)
        p = pm.math.sigmoid(appeal - sensitivity * price)
        pm.Bernoulli("purchase", p, observed=sold)
        pm.Deterministic("revenue", price * p)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--horizon", type=int, default=300)
    parser.add_argument("--plot", default="regret.png")
    parser.add_argument("--quick", action="store_true", help="3 trials of 30 rounds")
    options = parser.parse_args()
    if options.quick:
        options.trials, options.horizon = 3, 30

    model, prices = pricing_model(), pb.Box(price=(1, 20))

    history = {"price": [5.0, 12.0], "sold": [1, 0]}
    decision = pb.thompson_step(model, prices, history, reward="revenue", random_seed=1)
    print(f"After a sale at 5 and none at 12, try the price {decision.action['price']:.2f}.")

    # Each trial draws a true demand curve from the prior.
    result = pb.simulate(
        model,
        prices,
        reward="revenue",
        horizon=options.horizon,
        trials=options.trials,
        policies={
            "Thompson sampling": "auto",
            "zooming, without the model": pb.policies.Zooming(
                payoff=lambda columns: columns["price"] * columns["sold"]
            ),
            "random prices": pb.policies.Uniform(),
        },
        random_seed=1,
    )
    print(f"\nRevenue lost to the best price, over {options.horizon} customers:")
    table = pb.summarize(result)[["regret", "se", "worst", "ms_per_decision"]]
    print(table.round(2).to_string())
    pb.plot_regret(result).figure.savefig(options.plot, dpi=150)
    print(f"\nSaved {options.plot}")


if __name__ == "__main__":
    main()
