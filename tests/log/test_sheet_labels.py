"""A sheet's labels come back as they were written, or the sheet is refused."""

import re
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.rows.cells import decode
from pmbandit.rows.schema import Column, Schema
from pmbandit.rows.sheet import Sheet
from pmbandit.rows.sheet_cells import as_text
from tests.log.test_sheets import labelled, through_csv, through_excel


def retyped(cell):
    """Do to a cell what a spreadsheet does as it opens a CSV file."""
    text = str(cell).strip()
    if found := re.fullmatch(r"\$?(\d[\d,]*\.?\d*(?:[eE]\d)?)(%?)", text):
        number = float(f"{float(found[1].replace(',', '')):.15g}") / (100 if found[2] else 1)
        return int(number) if number.is_integer() else number
    if found := re.fullmatch(r"(\d)[-/](\d)", text):
        return pd.Timestamp(2030, int(found[1]), int(found[2]))
    return {"true": True, "false": False}.get(text.lower(), cell)


def through_a_spreadsheet(sheet, folder):
    return through_excel(sheet.astype(object).map(retyped), folder)


def through_a_spreadsheet_and_csv(sheet, folder):
    return through_csv(
        pd.DataFrame({n: pd.Series([*map(retyped, v)], dtype=object) for n, v in sheet.items()}),
        folder,
    )


WAYS = [through_csv, through_excel, through_a_spreadsheet, through_a_spreadsheet_and_csv]
WORDS = """None NA n/a null 0 1 2 01 007 7 1.0 1e3 1000 1,000 0% 50% 100% 0.5 $1 $2 true TRUE False
1/2 1-2 =A1 '=A1 +1 -1 A a é 120210000000000000 120210000000000001""".split()  # noqa: SIM905
LABELS = st.lists(st.sampled_from([*WORDS, " A", "a b"]), min_size=2, max_size=4, unique=True)
NUMBERS = [0, 1, 2, 0.5, 0.1 + 0.2, 10**15 + 1, 10**15, 120210000000000000, 120210000000000001]


def round_trip(labels, picks, way, folder):
    """Return whether the sheet was taken. The action and the outcome both have these labels."""
    options = {"is_integer": True, "levels": len(labels), "labels": tuple(labels)}
    columns = Column("arm", 0, **options), Column("answer", 1, is_outcome=True, **options)
    rows = np.array(picks).reshape(-1, 2) % len(labels) * 1.0
    sheet = pd.DataFrame({"id": range(len(rows)), "decision_code": "x0"})
    for role, column in zip(("action", "outcome"), columns, strict=True):
        sheet[f"{role}_{column.name}"] = pd.Series([*map(as_text, decode(column, rows))])
    schema, held = Schema(columns, ()), rows * [1, np.nan]
    try:
        found = Sheet.of(schema, way(sheet, folder)).rows(schema, held)
    except pb.DataError:
        return False
    np.testing.assert_array_equal(np.where(np.isnan(found), held, found), rows)
    return True


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    LABELS | st.lists(st.sampled_from(NUMBERS), min_size=2, max_size=3, unique=True),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=4),
    st.sampled_from(WAYS),
)
def test_any_labels_survive_or_are_refused(tmp_path_factory, labels, picks, way):
    round_trip(labels, picks, way, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("labels", [["0%", "50%", "100%"], ["3", "1", "2"], ["=A1", "$2", "a"]])
def test_94_labels_that_a_spreadsheet_retypes_come_back(labels, way, tmp_path):
    assert round_trip(labels, [(0, 1), (1, 2), (2, 2)], way, tmp_path)


def test_numbers_that_are_taken_for_positions_are_caught(tmp_path, monkeypatch):
    monkeypatch.setattr("pmbandit.rows.sheet.as_meant", lambda _, cells, *others, **options: cells)
    with pytest.raises(AssertionError):
        round_trip(["0%", "50%", "100%"], [(2, 0)], through_a_spreadsheet, tmp_path)


def test_94_an_action_that_was_changed_to_none_is_not_a_blank(tmp_path):
    bandit = labelled("None", "Mail")
    bandit.ask(actions=["Mail"])
    sheet = bandit.sheet().assign(action_arm="None", outcome_sold=1)
    with pytest.raises(pb.DataError, match="keep_default_na=False"):
        bandit.tell_table(through_csv(sheet, tmp_path), override=True)
    bandit.tell_table(pd.read_csv(tmp_path / "sheet.csv", keep_default_na=False), override=True)
    assert bandit.history["arm"].item() == "None"


@cache
def side_effects():
    data = pd.DataFrame({"x": np.arange(9.0), "effect": ["None", "Mild", "Bad"] * 3})
    with pm.Model() as model:
        eta, codes = pm.Normal("b") * data["x"].values, data["effect"].factorize()[0]
        pm.OrderedLogistic("obs", eta=eta, cutpoints=[-1, 1], observed=codes)
    return pb.with_columns(model, data)


def test_94_nor_is_an_outcome_of_none(tmp_path):
    bandit = pb.Bandit(side_effects(), [1.0], [], random_seed=1)
    bandit.ask_batch(2)
    bandit.tell_table(sheet := bandit.sheet())
    sheet.loc[0, "outcome_effect"] = "None"
    with pytest.raises(pb.DataError, match="keep_default_na=False"):
        bandit.tell_table(through_excel(sheet, tmp_path))
    bandit.tell_table(pd.read_excel(tmp_path / "sheet.xlsx", keep_default_na=False))
    assert bandit.decisions["status"].tolist() == ["told", "pending"]


def test_94_a_spreadsheets_error_is_refused(tmp_path):
    bandit, path = labelled("A", "B"), tmp_path / "sheet.xlsx"
    bandit.ask_batch(3)
    sheet = bandit.sheet().assign(outcome_sold=[1, "#REF!", None])
    sheet.to_excel(path, index=False)
    assert "e" in {c.data_type for row in openpyxl.load_workbook(path).active for c in row}
    for table in (through_csv(sheet, tmp_path), pd.read_excel(path, keep_default_na=False)):
        with pytest.raises(pb.DataError, match="#REF!"):
            bandit.tell_table(table)
