"""Whatever carries labels is matched by them, at every place where a table is taken."""

import io
import itertools
import pickle
import re
from functools import cache

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.problem import Problems
from pmbandit.rows.batches import read_contexts
from tests.models import beta_arms, linear, normal_mean

TERMS, OTHER = ["temp", "acid", "base"], ["base", "temp", "acid"]
X = pd.DataFrame([[1.0, 20, 300], [2, 10, 100]], columns=TERMS, dtype=float)
ROW = X.iloc[0]


@cache
def recipe():
    with pm.Model(coords={"term": TERMS, "lab": ["north", "south"]}) as model:
        x = pm.Data("X", np.zeros((0, 3)), dims=("row", "term"))
        site, y = pm.Data("site", np.zeros(0, dtype=int)), pm.Data("y", np.zeros(0))
        mean = x @ pm.Normal("w", dims="term") + pm.Normal("shift", dims="lab")[site]
        pm.Normal("gain", mean, 1, observed=y)
    return model


def labelled(frame):
    return xr.DataArray(frame.to_numpy(), {"term": list(frame)}, ("row", "term"))


MATRICES = {
    "frame": lambda frame: frame,
    "array": labelled,
    "transposed array": lambda frame: labelled(frame).T,
    "list of series": lambda frame: [frame.iloc[0], frame.iloc[1][::-1]],
    "list of mappings": lambda frame: frame.to_dict("records"),
    "series of series": lambda frame: pd.Series([frame.iloc[0], frame.iloc[1][::-1]]),
    "transposed frame": lambda frame: frame.T,
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "other coord": lambda frame: labelled(frame).swap_dims(term="k"),
    "untidy headers": lambda frame: frame.rename(columns=lambda name: f" {name.title()}"),
}
VECTORS = {"series": lambda row: row, "mapping": dict, "array": lambda row: xr.DataArray(row)}
PADDED = [X[OTHER].iloc[[0]], [ROW[OTHER]], labelled(X[OTHER][:1])]
NORTH = {"site": "north"}


@pytest.mark.parametrize("form", MATRICES)
def test_41_a_matrix_is_matched_by_its_terms(form):
    matrix = MATRICES[form](X[OTHER])
    history = {"X": matrix, "site": [0, 1], "y": [1.0, 2.0]}
    assert pb.Bandit(recipe(), None, history).history[TERMS].equals(X)
    for actions in (
        {"X": matrix},
        pb.TopK({"X": matrix}, 1),
        pb.Product({"X": matrix}),
    ):
        bandit = pb.Bandit(recipe(), pickle.loads(cloudpickle.dumps(actions)), random_seed=1)
        decision = bandit.ask(NORTH)
        expected = X.to_numpy()[decision.index]
        assert bandit.decisions.filter(like="action_").to_numpy().ravel() == pytest.approx(
            expected.ravel()
        )
        assert np.array_equal(decision.action["X"], expected)
    bandit = pb.Bandit(recipe(), {"site": [0]}, random_seed=1)
    bandit.ask_batch({"X": matrix})
    assert np.array_equal(bandit.decisions[[f"context_{term}" for term in TERMS]], X)
    options = {"horizon": 8, "progressbar": False, "cores": 1, "random_seed": 1}
    result = pb.simulate(recipe(), {"site": [0]}, contexts={"X": matrix}, **options)
    assert {tuple(row) for row in result["context_X"].values[0, 0]} == {*X.itertuples(index=False)}


@pytest.mark.parametrize("form", VECTORS)
def test_41_so_are_a_context_and_a_truth(form):
    bandit = pb.Bandit(recipe(), {"site": ["north", "south"]}, random_seed=1)
    decisions = [bandit.ask({"X": VECTORS[form](ROW[OTHER])}) for _ in range(20)]
    assert np.array_equal(decisions[0].context["X"], ROW)
    shift = VECTORS[form](pd.Series({"south": 5.0, "north": 2.0}))
    regret = bandit.regret({"w": VECTORS[form](ROW[OTHER]), "shift": shift})
    assert regret.values == pytest.approx([3 * (decision.index == 0) for decision in decisions])


@pytest.mark.parametrize("row", PADDED)
def test_41_so_is_a_context_that_is_a_table_of_one_row(row):
    bandit = pb.Bandit(recipe(), {"site": [0]})
    bandit.tell(bandit.ask({"X": row}), 1.0)
    assert bandit.history[TERMS].equals(X[:1])


def test_41_without_coords_the_first_rows_labels_set_the_order():
    row = pd.Series(np.arange(10.0), list("abcdefghij"))
    history = pb.Bandit(linear(), None, {"x": [row, row[::-1]], "y": [0, 0]}).history
    assert np.array_equal(history["x"].tolist(), [row, row])


def test_41_an_index_that_may_be_of_arms_or_ids_is_matched_or_refused():
    bandit = pb.Bandit(beta_arms(), pb.TopK({"arm": [0, 1]}, 2), rule=lambda *_: {"arm": [1, 0]})
    bandit.tell(bandit.ask(), pd.Series([1, 0], pd.Index([0, 1], name="slot")))
    bandit.tell(bandit.ask(), pd.Series([0, 1], pd.Index(["A", "B"], name="arm")))
    assert bandit.history.groupby("arm")["sold"].sum().to_dict() == {"A": 0, "B": 2}
    for index in (["C", "B"], ["a", "b"], pd.Index([5, 6], name="arm")):
        with pytest.raises(pb.DataError, match="Index it by just those"):
            bandit.tell(bandit.ask(), {"sold": pd.Series([1, 0], index)})
    levels = pd.MultiIndex.from_tuples([(9, "a")] * 3, names=["id", "day"])
    for index in ([2, 4, 3], ["4", "2", "3"], pd.Index([4, 2, 7], name="Decision"), levels):
        with pytest.raises(pb.DataError, match="by label or by position"):
            bandit.tell_batch([2, 3, 4], pd.Series([[0, 1]] * 3, index))


LIMITS = pd.DataFrame(np.eye(3), ["a", "b", "c"], TERMS)
SETS = {
    "box": lambda row: pb.Box(X=(row, (row + 1e-9)[::-1])),
    "box with one labelled end": lambda row: pb.Box(X=(row.to_numpy() - 1e-9, row)),
    "ellipsoid": lambda row: pb.Ellipsoid("X", row, radius=1e-7),
    "polytope": lambda row: pb.Polytope(
        "X", A_eq=LIMITS[row.index], b_eq=pd.Series({"c": 300, "a": 1, "b": 20})
    ),
    "bounds": lambda row: pb.Polytope("X", bounds=pd.DataFrame({"lower": row, "upper": row})),
}


@pytest.mark.parametrize("kind", SETS)
def test_41_so_are_bounds(kind):
    actions = pickle.loads(cloudpickle.dumps(SETS[kind](ROW[OTHER])))
    assert pb.Bandit(recipe(), actions, random_seed=1).ask(NORTH).action["X"] == pytest.approx(
        ROW.to_numpy()
    )


def test_41_so_are_the_outcomes_of_a_slate():
    bandit = pb.Bandit(beta_arms(), pb.TopK({"arm": ["A", "B", "C"]}, 3), random_seed=1)
    sold = pd.Series({"C": 0, "A": 1, "B": 0})
    for outcome in (sold, {"sold": sold}, sold.to_frame("sold"), xr.DataArray(sold)):
        bandit.tell(bandit.ask(), outcome)
    assert bandit.history.groupby("arm")["sold"].sum().to_dict() == {"A": 4, "B": 0, "C": 0}


def test_41_labels_that_cannot_be_matched_are_refused():
    with pytest.raises(pb.DataError, match=r"'ph'.*expected"):
        pb.Bandit(recipe(), {"X": X.rename(columns={"acid": "ph"})})
    with pytest.raises(pb.DataError, match="by row or by term"):
        pb.Bandit(recipe(), None, {"X": X.to_dict("list"), "site": [0, 0], "y": [0, 0]})
    with pytest.raises(pb.DataError, match="different indexes"):
        pb.Bandit(recipe(), {"X": X, "site": pd.Series([0, 1], [1, 0])})


@cache
def segmented(labels, _=None):
    with pm.Model(coords={"variant": labels}) as model:
        arm, side = pm.Data("arm", [2]), pm.Data("side", [0.0])
        p = pm.Normal("p", dims="variant")
        pm.Normal("gain", p[arm] + side, 0.1, observed=pm.Data("y", [0.0]))
    return model


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


ENTRIES = {
    "observe": lambda model, t: pb.Bandit(model, None, t.assign(side=0, y=1)),
    "ask_batch": lambda model, t: pb.Bandit(model, {"side": [0]}, []).ask_batch(t),
    "ask": lambda model, t: pb.Bandit(model, {"side": [0]}, []).ask(t.iloc[0]),
    "actions": lambda model, t: pb.Bandit(model, t, []),
    "slate": lambda model, t: pb.Bandit(model, pb.TopK(t, 1), []),
    "simulate": lambda model, t: pb.simulate(
        model, {"side": [0]}, history=[], contexts=t, horizon=1, progressbar=False
    ),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("dtype", [None, "category", "Int64", float, object])
def test_42_numerals_that_a_file_made_numbers_are_refused_everywhere(entry, dtype):
    model, table = segmented(("1", "2", "3")), csv("arm\n1\n2")
    with pytest.raises(pb.DataError, match="could be its labels"):
        ENTRIES[entry](model, table.astype(dtype) if dtype else table)
    ENTRIES[entry](model, table.astype(str))


def test_42_plain_numbers_are_positions_only_on_the_users_word():
    model = segmented(("1", "2", "3"))
    with pytest.raises(pb.DataError, match="could be its labels"):
        pb.Bandit(model, {"arm": [1]}, [])
    with pytest.raises(pb.DataError, match="could be its labels"):
        pb.Bandit(model, {"arm": ["1", "2"]}, [], floor={1: 0.2})
    bandit = pb.Bandit(pb.with_numbers(model, arm="positions"), {"arm": [1]}, [])
    bandit.tell(bandit.ask({"side": 0}), 1.0)
    assert bandit.history["arm"].item() == "2"
    with pytest.raises(pb.DataError, match="could be its labels"):
        pb.Bandit(segmented(("True", "False", "Maybe")), csv("arm\nTrue\nFalse"), [])


WINS = {"arm": [1] * 30, "side": [0] * 30, "y": [1.0] * 30}


def test_43_a_number_that_is_no_coord_is_a_position():
    model = segmented((64, 128, 256))
    decision = pb.thompson_step(model, {"arm": [0, 1]}, WINS, context={"side": 0})
    assert decision.theta["p"][1] == pytest.approx(1, abs=0.1)


def test_43_marked_coords_are_labels_in_and_out(tmp_path):
    model, path = segmented(pb.labels([1, 2, 3]), "marked"), tmp_path / "run.db"
    bandit = pb.Bandit(model, csv("arm\n1\n3"), WINS, storage=path, random_seed=1)
    decision = bandit.ask({"side": 0})
    assert decision.theta["p"][0] == pytest.approx(1, abs=0.1)
    bandit.tell(bandit.ask({"side": 0}, actions={"arm": [3]}), -1.0)
    with pytest.raises(pb.DataError, match=r"not one of its labels \[1, 2, 3\]"):
        bandit.observe({"arm": 0, "side": 0, "y": 0.0})
    wider = pb.Bandit(segmented(pb.labels([0, 3, 1, 2])), {"arm": [1, 3]}, [], storage=path)
    assert wider.history["arm"].tolist() == [1] * 30 + [3]
    assert wider.summary({"side": 0})["mean"].to_dict() == pytest.approx({1: 1, 3: -1}, abs=0.1)
    assert wider.recall(0).theta["p"][2] == decision.theta["p"][0]
    assert pb.Bandit(model, None, "model").history["arm"].item() == 3
    options = {"truth": {"p": pd.Series({3: 9, 1: 0, 2: 0})}, "progressbar": False}
    result = pb.simulate(model, {"arm": [1, 3], "side": [0, 0]}, history=[], horizon=9, **options)
    assert (result["action_arm"].values.flat[-1], result["regret"].values.flat[-1]) == (3, 0)


@pytest.mark.parametrize("values", [["a"], [1, 1.0], 3, [np.nan]])
def test_43_only_different_numbers_can_be_marked(values):
    with pytest.raises(pb.DataError, match="different numbers"):
        pb.labels(values)


def test_44_a_point_that_may_mark_thousands_is_refused():
    table = csv("arm;y\n0;1.954\n0;12", sep=";", decimal=",")
    bandit = pb.Bandit(normal_mean(), [0])
    for call in (
        lambda: bandit.observe(table),
        lambda: bandit.tell(bandit.ask(), "1.954"),
        lambda: bandit.tell_batch(bandit.ask_batch(2), table["y"]),
        lambda: bandit.ask(actions={"arm": ["12.000"]}),
    ):
        with pytest.raises(pb.DataError, match="thousands"):
            call()
    bandit.observe({"y": ["1.954", "0.5"]})
    assert bandit.history["y"].tolist() == [1.954, 0.5]


def test_45_blank_rows_untidy_headers_and_float_ids_give_the_clean_result():
    sheet = csv("\ufeffArm, Sold \nA,1\n,\n B ,0\n,\n")
    bandit = pb.Bandit(beta_arms(), None, sheet, random_seed=1)
    assert bandit.history.to_dict("list") == {"arm": ["A", "B"], "sold": [1, 0]}
    bandit.ask_batch(3, actions=["C"])
    told = csv("id,Sold\n2,1\n,\n0,0\n")
    bandit.tell_batch(told["id"], told[["Sold"]])
    bandit.tell(1.0, {"SOLD": 1})
    assert bandit.decisions["outcome_sold"].tolist() == [0, 1, 1]
    with pytest.raises(pb.DataError, match=r"no decision 1\.5"):
        bandit.retract(1.5)
    actions = csv("Site, Temp,acid,base\n1,1,20,300\n,,,\n")
    assert repr(pb.Bandit(recipe(), actions).ask().action["site"]) == "1"


def test_45_leaving_out_a_row_never_shifts_positions_in_silence():
    bandit = pb.Bandit(recipe(), {"site": [0]})
    gapped = csv("temp,acid,base\n1,0,0\n,,\n0,1,0\n")
    with pytest.warns(pb.DataWarning, match="Row 1"):
        assert len(pb.Finite(gapped)) == 2
    with pytest.raises(pb.DataError, match="Row 1"):
        bandit.ask_batch(gapped)
    with pytest.raises(pb.DataError, match="reads"):
        bandit.ask_batch([dict(ROW), None, dict(ROW)])
    customers = csv("email,Arm,Sold\na,x,y\n,,\nc,x,y\n")
    assert len(pb.Bandit(beta_arms(), ["A"]).ask_batch(customers)) == 3


def test_45_a_gap_in_a_lone_column_and_a_doubtful_header_are_refused():
    with pytest.raises(pb.DataError, match="no value"):
        pb.Bandit(normal_mean(), [0], {"y": [1.0, np.nan]})
    with pytest.raises(pb.DataError, match="'sold' is missing"):
        pb.Bandit(beta_arms(), None, csv("arm,Sold,SOLD\nA,1,0"))


@pytest.mark.parametrize("entry", ENTRIES)
def test_46_labels_that_pandas_read_as_missing_name_the_option(entry):
    model, text = segmented(("None", "NA", "Some")), "arm\nNone\nNA"
    with pytest.raises(pb.DataError, match="keep_default_na"):
        ENTRIES[entry](model, csv(text))
    ENTRIES[entry](model, csv(text, keep_default_na=False))


TOO_LARGE = {
    "batch": lambda bandit: bandit.ask_batch(range(10**8)),
    "endless batch": lambda bandit: bandit.ask_batch(itertools.repeat({})),
    "batch of columns": lambda bandit: bandit.ask_batch({"arm": range(10**30)}),
    "endless tells": lambda bandit: bandit.tell_batch(itertools.count(), itertools.count()),
    "actions": lambda bandit: bandit.ask(actions=range(10**8)),
    "slate": lambda bandit: pb.TopK({"arm": range(10**9)}, 2),
    "rows": lambda bandit: bandit.observe({"y": range(10**9)}),
    "posterior": lambda bandit: bandit.posterior(10**9),
    "regret": lambda bandit: bandit.regret(draws=10**9),
    "rewards": lambda bandit: bandit.rewards(actions=[0] * 10**4, draws=10**4),
    "outcome": lambda bandit: bandit.tell(bandit.ask(), 10**400),
    "rule": lambda bandit: pb.rules.Greedy(draws=10**9),
    "simplex": lambda bandit: pb.Simplex("x", 10**10),
    "trials": lambda bandit: pb.simulate(normal_mean(), [0], horizon=1, trials=range(10**9)),
}


@pytest.mark.parametrize("call", TOO_LARGE)
def test_47_what_is_too_large_is_refused_with_the_limit(call):
    with pytest.raises(pb.DataError, match=r"(at most|limit of) \d"):
        TOO_LARGE[call](pb.Bandit(normal_mean(), [0]))


def test_48_a_score_of_nan_is_an_error():
    def environment(columns, rng):
        means = np.where(columns["arm"] > 0.5, np.nan, 1.0)
        return means, rng.normal(size=len(means))

    options = {"horizon": 2, "progressbar": False, "policies": {"u": pb.policies.Uniform()}}
    for actions in ([0, 1], pb.Box(arm=(0, 1))):
        with pytest.raises(pb.DataError, match="scores NaN"):
            pb.simulate(normal_mean(), actions, environment=environment, **options)
    options["policies"] = {"huge": pb.policies.TunedUCB(beta=0, prior_covariance=1e300)}
    with pytest.raises(pb.DataError, match="scores NaN"), np.errstate(all="ignore"):
        pb.simulate(normal_mean(), [0, 1e300], **options)


def test_48_a_horizon_may_be_a_whole_float():
    assert pb.theory.hard_instance(1e4) == pb.theory.hard_instance(10_000)
    with pytest.raises(pb.DataError, match="whole"):
        pb.theory.hard_instance(10.5)


def through_csv(frame, **options):
    return csv(frame.to_csv(index=False, **options), **options)


REWRITES = [
    lambda frame: frame[frame.columns[::-1]],
    lambda frame: frame.rename(columns=lambda name: f"{name.upper()} "),
    lambda frame: frame.reindex([-1, *frame.index[:1], -2, *frame.index[1:]]).reset_index(
        drop=True
    ),
    lambda frame: frame.set_axis(range(len(frame), 0, -1)),
    lambda frame: frame.convert_dtypes(),
    lambda frame: frame.astype("category"),
    lambda frame: frame.astype(object),
    lambda frame: frame.map(lambda cell: "" if pd.isna(cell) else str(cell)),
    lambda frame: through_csv(frame),
    lambda frame: through_csv(frame, sep=";", decimal=","),
]
FORMS = [
    lambda frame: frame,
    dict,
    lambda frame: frame.to_dict("list"),
    lambda frame: frame.to_dict("records"),
    lambda frame: [row for _, row in frame.iterrows()],
    lambda frame: {name: values.to_numpy() for name, values in frame.items()},
    lambda frame: xr.Dataset({name: ("row", v.to_numpy()) for name, v in frame.items()}),
]
CELL = st.integers(-5000, 5000).map(lambda number: number / 1000) | st.integers(
    -(10**9), 10**9
).map(lambda number: number / 8)


@pytest.mark.filterwarnings("ignore:Row . of .* is empty")
@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.tuples(CELL, CELL, CELL, st.integers(0, 1), CELL), min_size=1, max_size=4),
    st.lists(st.sampled_from(REWRITES), max_size=3),
    st.sampled_from(FORMS),
    st.none() | st.permutations(range(3)),
)
def test_any_way_of_writing_a_table_gives_the_same_rows_or_a_refusal(cells, rewrites, form, order):
    model, rows = compile_model(recipe()), np.array(cells)
    frame = pd.DataFrame(rows, columns=[*TERMS, "site", "y"])
    frame["site"] = np.array(["north", "south"])[rows[:, 3].astype(int)]
    for rewrite in rewrites:
        frame = rewrite(frame)

    def written(*left_out):
        names = {name.strip().lower(): name for name in frame}
        table = frame.drop(columns=[names[name] for name in left_out])
        if order is None:
            return form(table)
        terms = [names[TERMS[place]] for place in order]
        return {**dict(table.drop(columns=terms)), "X": table[terms]}

    def as_actions():
        actions = Problems(model, written("y")).default
        return actions.fill(actions.encoded, actions.blank)

    def as_contexts():
        problems = Problems(model, {"site": [0]})
        return [problems(each).row for each in read_contexts(model.schema, written("y", "site"))]

    for read, width in [
        (lambda: model.rows.read(written(), ""), 5),
        (as_actions, 4),
        (as_contexts, 3),
    ]:
        try:
            np.testing.assert_allclose(np.array(read())[:, :width], rows[:, :width], rtol=1e-14)
        except pb.DataError as error:
            assert re.search("thousands|bare list|line up with your rows|.X. has nan", str(error))
