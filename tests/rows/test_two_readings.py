"""Input that could mean two things is read rightly, or refused with the way to settle it."""

import io
from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmbandit as pb
from pmbandit.options import duration_text, require_duration
from tests.models import beta_arms


@cache
def arms_of(coords):
    with pm.Model(coords={"variant": coords}) as model:
        arm, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "sold"))
        pm.Bernoulli("purchase", pm.Beta("p", 1, 1, dims="variant")[arm], observed=sold)
    return model


def wins_by_position(bandit):
    return bandit.posterior(draws=200)["posterior"]["p"].mean(["chain", "draw"]).values.argmax()


@pytest.mark.parametrize("coords", [(1, 2, 3), (np.True_, np.False_), (1.0, 0.0, 0.5)])
def test_91_a_number_with_two_readings_needs_the_users_word(coords):
    model, history = arms_of(coords), {"arm": [coords[0]] * 30, "sold": [1] * 30}
    for table in (history, pd.DataFrame(history), pd.DataFrame(history).astype(float).astype(str)):
        with pytest.raises(pb.DataError, match=r"with_numbers\(model, arm='labels'\)"):
            pb.Bandit(model, None, table)
    with pytest.raises(pb.DataError, match="with_numbers"):
        pb.Bandit(model, pb.Box(arm=range(1, 2)))
    for reading, position in [("labels", 0), ("positions", 1)]:
        bandit = pb.Bandit(pb.with_numbers(model, arm=reading), None, history, random_seed=1)
        assert wins_by_position(bandit) == position


def test_91_a_models_own_rows_are_positions():
    with pm.Model(coords={"variant": [1, 2, 3]}) as model:
        arm, sold = pm.Data("arm", [1] * 30), pm.Data("sold", [1] * 30)
        pm.Bernoulli("purchase", pm.Beta("p", 1, 1, dims="variant")[arm], observed=sold)
    assert pb.Bandit(model, None, "model").history["arm"].tolist() == [1] * 30
    labelled = pb.Bandit(pb.with_numbers(model, arm="labels"), None, "model")
    assert labelled.history["arm"].tolist() == [2] * 30


def test_91_positions_that_the_action_set_settles_run_throughout(tmp_path):
    model, actions = arms_of((1, 2, 3)), {"arm": [0, 1, 2]}
    bandit = pb.Bandit(model, actions, storage=tmp_path / "log.db", floor={1: 1.0})
    bandit.ask_batch(3)
    bandit.tell_table(bandit.sheet().assign(outcome_sold=1))
    assert pb.Bandit.open(model, tmp_path / "log.db").history["arm"].tolist() == [1] * 3
    assert pb.simulate(model, actions, horizon=5, progressbar=False)["regret"].size == 5


def test_91_a_log_of_positions_keeps_its_meaning(tmp_path):
    path, history = tmp_path / "log.db", {"arm": [0] * 30, "sold": [1] * 30}
    pb.Bandit(arms_of((10, 20, 30)), {"arm": [0, 1]}, history, storage=path)
    with pytest.raises(pb.StorageError, match=r"among the coords \[10, 20, 30\]"):
        pb.Bandit.open(arms_of((5, 10, 20)), path)
    with pytest.raises(pb.StorageError, match="arm='positions'"):
        pb.Bandit.open(pb.with_numbers(arms_of((10, 20, 30)), arm="labels"), path)
    assert len(pb.Bandit.open(arms_of((10, 20, 30, 5)), path).history) == 30


@pytest.mark.parametrize(
    ("coords", "readings", "message"),
    [
        ((1, 2, 3), {"arm": "names"}, "must be 'labels' or 'positions'"),
        ((1, 2, 3), {"variant": "labels"}, r"coords are \['arm'\]"),
        (("1", "2"), {"arm": "labels"}, "cannot be labels"),
        ((1, "other"), {"arm": "labels"}, "same numeric coords"),
    ],
)
def test_a_reading_that_cannot_hold_is_refused(coords, readings, message):
    with pytest.raises(pb.ModelError, match=message):
        pb.Bandit(pb.with_numbers(arms_of(coords), **readings))


@cache
def priced():
    with pm.Model() as model:
        price, sold = pm.Data("price", np.zeros(0)), pm.Data("sold", np.zeros(0, int))
        chance = pm.math.sigmoid(pm.Normal("a") - price)
        pm.Deterministic("margin", (price - pm.Data("cost", 2.0)) * chance)
        pm.Bernoulli("obs", chance, observed=sold)
    return model


@pytest.mark.parametrize(
    "call",
    [
        lambda bandit, cost: bandit.ask_batch(pd.DataFrame({"cost": cost})),
        lambda bandit, cost: bandit.ask_batch([{" Cost": each} for each in cost]),
        lambda bandit, cost: bandit.observe({"price": [3, 3], "sold": [0, 1], "cost": cost}),
        lambda bandit, cost: bandit.tell_table({"id": [0, 1], "sold": [0, 1], "cost": cost}),
        lambda bandit, cost: bandit.compare(3.0, pd.DataFrame({"cost": cost}), draws=100),
    ],
)
def test_92_a_column_that_names_fixed_data_is_never_dropped(call):
    bandit = pb.Bandit(priced(), [3.0, 7.0], reward="margin", random_seed=1)
    bandit.ask_batch(2)
    with pytest.raises(pb.DataError, match=r"holds that pm\.Data fixed"):
        call(bandit, [2.0, 6.0])
    call(bandit, [2.0, 2.0])


def chances(bandit, actions):
    return [*{bandit.ask(actions=actions).action["arm"] for _ in range(40)}]


def test_93_a_floor_stays_with_its_action():
    model, history = beta_arms(("A", "B", "C", "D")), {"arm": [1, 3] * 50, "sold": [0, 1] * 50}
    bandit = pb.Bandit(model, ["A", "B", "C"], history, floor=[0.5, 0, 0], random_seed=1)
    assert "B" not in chances(bandit, ["B", "C", "D"])
    with pytest.raises(pb.DataError, match="mapping by action"):
        pb.Bandit(model, floor=[0.5, 0, 0])
    with pytest.raises(pb.DataError, match="could name the actions, or their places"):
        pb.Bandit(model, [2, 1, 0], floor=pd.Series([0.5, 0, 0]))
    bandit = pb.Bandit(model, [3, 2, 1], floor=pd.Series([1.0, 0, 0], range(1, 4)))
    assert bandit.ask().action == {"arm": 1}


def test_93_so_does_one_that_names_a_place_or_belongs_to_a_policy():
    with pm.Model() as model:
        x, z, y = (pm.Data(name, np.zeros(0)) for name in "xzy")
        pm.Normal("obs", pm.Normal("b") * x + z, 1, observed=y)
    table = pd.DataFrame({"x": [0.0, 1], "z": [-9.0, 9]})
    bandit = pb.Bandit(model, table, floor={0: 1.0}, random_seed=1)
    assert bandit.ask(actions=table[::-1]).action == {"x": 0, "z": -9}
    with pytest.raises(pb.DataError, match="only a place"):
        pb.Bandit(model, floor={0: 1.0}).ask(actions=table)
    result = pb.simulate(
        model,
        lambda rng, past: table[::-1] if rng.random() < 0.5 else table,
        policies={"floor": pb.policies.Thompson(floor=[1.0, 0])},
        horizon=12,
        random_seed=1,
        progressbar=False,
    )
    assert len(np.unique(result["action_z"])) == 1


DAY = 86_400


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("PT1.5H", 5400),
        ("P0.5D", DAY / 2),
        ("P1W", 7 * DAY),
        ("P1DT30M", DAY + 1800),
        ("1.5h", 5400),
        (" 2 Days ", 2 * DAY),
        ("1D12h", 1.5 * DAY),
        ("1 day, 2:00:00", DAY + 7200),
        (str(pd.Timedelta("7D")), 7 * DAY),
        (np.timedelta64(7, "D"), 7 * DAY),
        (timedelta(minutes=90), 5400),
    ],
)
def test_95_a_duration_is_right(value, seconds):
    assert require_duration("after", value) == seconds
    assert require_duration("after", duration_text(seconds)) == seconds


@pytest.mark.parametrize(
    "value",
    [
        *["P1M", "P1Y", "P", "1MS", "1M", "3m", "1 5D", "1,5D", "7", "D", "-1D", "1e3D", "12:30"],
        *["9" * 400 + "D", "1d " * 5000 + "?", np.timedelta64(1, "M"), pd.NaT],
    ],
    ids=lambda value: str(value)[:20],
)
def test_95_or_else_refused(value):
    with pytest.raises(pb.DataError, match="positive duration"):
        pb.Deadline(value, {"sold": 0})


@pytest.mark.filterwarnings("ignore:The 'generic' unit:DeprecationWarning")
def test_95_as_is_a_timedelta_with_no_unit():
    with pytest.raises(pb.DataError, match="positive duration"):
        pb.Deadline(np.timedelta64(7), {"sold": 0})


def test_96_long_ids_keep_their_last_digits():
    ids = tuple(120210000000000000 + each for each in range(3))
    bandit = pb.Bandit(pb.with_numbers(arms_of(ids), arm="labels"), {"arm": ids}, random_seed=1)
    bandit.observe({"arm": [str(ids[1]), ids[2]], "sold": [1, 0]})
    assert bandit.history["arm"].tolist() == [ids[1], ids[2]]
    with pytest.raises(pb.DataError, match="lost its last digits"):
        bandit.observe({"arm": [float(ids[1])], "sold": [1]})
    assert bandit.ask(actions={"arm": [str(ids[1])]}).action == {"arm": str(ids[1])}
    assert bandit.decisions["action_arm"].item() == ids[1]


@pytest.mark.parametrize(
    "coords", [(("a", 1), ("b", 2)), pd.MultiIndex.from_tuples([("a", 1), ("b", 2)])], ids=type
)
def test_98_tuples_may_be_coords(coords):
    bandit = pb.Bandit(arms_of.__wrapped__(coords), {"arm": [0, 1]}, random_seed=1)
    found = bandit.posterior(draws=100)["posterior"]["variant"].values.tolist()
    assert found == [("a", 1), ("b", 2)]


def test_98_a_vast_cell_gets_a_short_message_and_semicolons_a_hint():
    bandit = pb.Bandit(beta_arms())
    with pytest.raises(pb.DataError, match=r"Column 'arm'.*row 0.*not one of its labels") as caught:
        bandit.observe({"arm": ["x" * 10_000_000], "sold": [1]})
    assert len(str(caught.value)) < 1000
    with pytest.raises(pb.DataError, match="sep=';'"):
        bandit.observe(pd.read_csv(io.StringIO("arm;sold\nA;1")))
