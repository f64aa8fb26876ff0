from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pymc as pm
import pytest

import pmbandit as pb
from tests.log.helpers import ARMS, arms, shop, weights
from tests.models import beta_arms, linear


def through_csv(sheet, folder):
    sheet.to_csv(folder / "sheet.csv", index=False)
    return pd.read_csv(folder / "sheet.csv")


def through_text(sheet, folder):
    sheet.to_csv(folder / "sheet.csv")
    return pd.read_csv(folder / "sheet.csv", dtype=str, keep_default_na=False)


def through_excel(sheet, folder):
    sheet.to_excel(folder / "sheet.xlsx", index=False)
    cells = openpyxl.load_workbook(folder / "sheet.xlsx").active.iter_rows()
    assert "f" not in {cell.data_type for row in cells for cell in row}
    return pd.read_excel(folder / "sheet.xlsx")


@cache
def oven():
    with pm.Model() as model:
        heat, y = pm.Data("heat", np.zeros(0)), pm.Data("y", np.zeros(0))
        pm.Normal("yield", -((heat / 100 - pm.Normal("best", 1.5, 0.2)) ** 2), 1, observed=y)
    return model


def labelled(*labels):
    return pb.Bandit(beta_arms(labels), {"arm": list(labels)}, random_seed=1)


BANDITS = {
    "formulas": lambda: labelled("=1+1", "-10%", "@home"),
    "numerals": lambda: labelled("007", "7", "1e3"),
    "blank words": lambda: labelled("NA", "None", 'a,"b"\nc'),
    "box": lambda: pb.Bandit(oven(), pb.Box(heat=(100, 200)), random_seed=1),
    "vectors": lambda: pb.Bandit(linear(), {"x": np.eye(10) / 3}, random_seed=1),
    "slates": lambda: pb.Bandit(beta_arms(), pb.TopK(ARMS, 2), random_seed=1),
}


@pytest.mark.parametrize("through", [through_csv, through_text, through_excel])
@pytest.mark.parametrize("kind", BANDITS)
def test_a_sheet_comes_back_unchanged_and_then_filled_in(kind, through, tmp_path):
    bandit = BANDITS[kind]()
    bandit.ask_batch(8)
    before, sheet = bandit.decisions, bandit.sheet()
    bandit.tell_table(through(sheet, tmp_path))
    pd.testing.assert_frame_equal(bandit.decisions, before)

    name, outcomes = sheet.filter(like="outcome").columns[0], np.arange(len(sheet)) % 2.0
    sheet[name] = np.where(sheet["id"] < 6, outcomes, np.nan)
    for _ in range(2):
        bandit.tell_table(through(sheet.sample(frac=1, random_state=1).assign(note="x"), tmp_path))
    after = bandit.decisions
    np.testing.assert_array_equal(after[name].astype(float), sheet[name])
    pd.testing.assert_frame_equal(after.filter(like="action"), before.filter(like="action"))
    assert len(bandit.history) == (sheet["id"] < 6).sum()


def test_decisions_itself_and_a_bare_table_are_sheets():
    bandit = arms()
    bandit.ask_batch(3)
    bandit.tell_table({"id": [2], "sold": [1]})
    bandit.tell_table([{"id": "0", "sold": "0"}, {"id": None, "sold": None}])
    bandit.tell_table(bandit.decisions)
    assert bandit.decisions["outcome_sold"].fillna(-1).tolist() == [0, -1, 1]


def test_a_correction_must_be_meant_and_leaves_other_outcomes_alone(storage):
    bandit = pb.Bandit(shop(has_returns=True), ["A"], reward="rate", storage=storage)
    bandit.tell(bandit.ask(), {"sold": 1, "returned": 1})
    bandit.ask()
    sheet = {"id": [1, 0], "sold": [1, 0]}
    with pytest.raises(pb.DataError, match=r"Decision 0 has 1 for 'sold'.*correct=True"):
        bandit.tell_table(sheet)
    assert bandit.decisions["status"].tolist() == ["told", "pending"]
    bandit.tell_table(sheet, correct=True)
    assert weights(bandit) == [{(0, 0): 1, (0, 1): 1}, {(0, 1): 1}]


def test_the_action_really_taken_is_learnt_and_both_are_kept(storage):
    bandit = pb.Bandit(oven(), pb.Box(heat=(100, 200)), storage=storage, random_seed=1)
    suggested = [decision.action["heat"] for decision in bandit.ask_batch(2)]
    bandit.tell_table({"id": [0, 1], "heat": [205, None], "y": [0.1, 0.2]}, override=True)
    bandit = pb.Bandit(oven(), storage=storage) if storage else bandit
    assert bandit.history["heat"].tolist() == [205, suggested[1]]
    assert bandit.decisions["suggested_heat"].tolist() == suggested
    with pytest.raises(pb.DataError, match="correct=True"):
        bandit.tell_table({"id": [0], "heat": [190], "y": [0.1]}, override=True)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ({"sold": [1]}, "no column 'id'"),
        ({"id;sold": ["0;1"]}, "sep="),
        ({"id": [0], "sodl": [1]}, "no column 'sold'"),
        ({"id": [0, 9], "sold": [1, 1]}, "no decision 9"),
        ({"id": [0.5], "sold": [1]}, "no decision 0.5"),
        ({"id": [0, None], "sold": [1, 1]}, "but no id"),
        ({"id": [0, 0], "sold": [1, 0]}, "more than once"),
        ({"id": [0, 1], "sold": [1]}, "length"),
        ({"id": [0, 1], "sold": [1, "soon"]}, "soon"),
        ({"id": [0, 1], "sold": [1, 2]}, "impossible"),
        ({"id": [0], "sold": [1], "arm": ["Z"]}, "'Z'"),
    ],
)
def test_a_bad_sheet_is_refused_whole(sheet, message):
    bandit = arms()
    bandit.ask_batch(2)
    with pytest.raises(pb.DataError, match=message):
        bandit.tell_table(sheet)
    assert set(bandit.decisions["status"]) == {"pending"}


@pytest.mark.parametrize("scale", [1e-6, 2e-4, 0.02, 3.0, 35_000.0, 2e8])
def test_a_number_that_a_spreadsheet_has_rounded_is_no_change(scale):
    def saved(value):
        text = f"{value:.{max(10 - len(str(int(value))), 0)}f}"
        return float(text if value >= 1e-4 else f"{value:.5e}")

    heats = scale * np.random.default_rng(1).uniform(1, 2, 6)
    bandit = pb.Bandit(oven(), random_seed=1)
    for heat in heats:
        bandit.ask(actions={"heat": [heat]})
    bandit.tell_table({"id": range(6), "heat": [*map(saved, heats)]})
    assert "suggested_heat" not in bandit.decisions
    bandit.tell_table({"id": [0], "heat": [heats[0] * 1.0001]}, override=True)
    assert "suggested_heat" in bandit.decisions
