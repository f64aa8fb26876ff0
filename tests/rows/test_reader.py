"""Tables as users have them give the clean rows, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.rows.reader import read_rows, to_frame
from pmbandit.rows.schema import Block, Column, Schema

ARM = Column("arm", 0, is_integer=True, levels=2, labels=("old", "né"))
DESIGN = Column("design", 1, (2,), part_names=("price", "age"))
CLICK = Column("click", 3, is_outcome=True, is_integer=True)
SPEND = Column("spend", 4, is_outcome=True)
SCHEMA = Schema(
    (ARM, DESIGN, CLICK, SPEND),
    (Block((ARM, DESIGN, CLICK), (CLICK,)), Block((ARM, CLICK, SPEND), (SPEND,))),
)
CLEAN = {"arm": [1, 0], "price": [2.5, 3], "age": [40, 50], "click": [1, 0], "spend": [9.5, None]}
ROWS = np.array([[1, 2.5, 40, 1, 9.5], [0, 3, 50, 0, np.nan]])
MATRIX = {name: CLEAN[name] for name in ("arm", "click", "spend")} | {"design": ROWS[:, 1:3]}

SAME = {
    "mapping": CLEAN,
    "frame": pd.DataFrame(CLEAN),
    "nullable": pd.DataFrame(CLEAN).convert_dtypes(),
    "text": pd.DataFrame(CLEAN | {"arm": ["né", "old"], "price": ["2.5", " 3 "]}),
    "labels and positions": CLEAN | {"arm": ["né", 0]},
    "decomposed accents": CLEAN | {"arm": ["ne\u0301 ", "old"]},
    "matrix": MATRIX,
    "frame of vectors": pd.DataFrame(MATRIX | {"design": list(ROWS[:, 1:3])}),
    "masked": CLEAN | {"spend": np.ma.masked_equal([9.5, -1], -1)},
    "records": pd.DataFrame(CLEAN).to_dict("records"),
    "ragged records": [
        {"arm": 1, "design": [2.5, 40], "click": True, "spend": 9.5},
        {"arm": 0, "design": [3, 50], "click": False},
    ],
}

REFUSED = {
    "'Old '.*nearest match is 'old'": CLEAN | {"arm": ["né", "Old "]},
    "equally long": CLEAN | {"age": [1]},
    "'age' is missing": {name: v for name, v in CLEAN.items() if name != "age"},
    "matrix or its parts": CLEAN | MATRIX,
    r"shape \(3,\) a row": MATRIX | {"design": np.ones((2, 3))},
    "different shapes": MATRIX | {"design": [[1, 2], [3]]},
    "'age' has no value in row 1": CLEAN | {"age": [40, None]},
    "'click' has no value in row 0.*'spend' needs": CLEAN | {"click": [None, 0]},
    "has inf in row 0": CLEAN | {"spend": [np.inf, 1]},
    r"below 2\*\*53": CLEAN | {"click": [2**60, 0]},
    "dates": CLEAN | {"age": pd.to_datetime(["2020-01-01", "2020-01-02"])},
    "appear twice": pd.concat([pd.DataFrame(CLEAN), pd.DataFrame({"age": [1, 2]})], axis=1),
    "different indexes": CLEAN | {"age": pd.Series([1, 2], [1, 0]), "price": pd.Series([1, 2])},
    "Read a file with pandas": "history.csv",
}


@pytest.mark.parametrize("table", SAME.values(), ids=SAME)
def test_every_form_gives_the_same_rows(table):
    np.testing.assert_array_equal(read_rows(SCHEMA, table, "the history"), ROWS)


def test_one_row_may_be_a_mapping_or_a_series():
    row = pd.DataFrame(CLEAN).iloc[0]
    for table in (row, row.to_dict()):
        np.testing.assert_array_equal(read_rows(SCHEMA, table, "the rows"), ROWS[:1])


@pytest.mark.parametrize(("message", "table"), REFUSED.items(), ids=list(REFUSED))
def test_bad_tables_name_the_cause(message, table):
    with pytest.raises(pb.DataError, match=message):
        read_rows(SCHEMA, table, "the history")


NUMBER = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(
        st.tuples(st.integers(0, 1), NUMBER, NUMBER, st.integers(0, 2**52), NUMBER | st.none())
    )
)
def test_a_shown_table_reads_back_exactly(rows):
    rows = np.array(rows, dtype=float).reshape(-1, 5)
    np.testing.assert_array_equal(read_rows(SCHEMA, to_frame(SCHEMA, rows), "the history"), rows)


def test_labels_that_a_csv_file_turned_into_numbers_are_not_taken_for_positions():
    arm = Column("arm", 0, is_integer=True, levels=3, labels=("1", "2", "3"))
    click = Column("click", 1, is_outcome=True)
    schema, text = Schema((arm, click), (Block((arm, click), (click,)),)), "arm,click\n1,0\n2,0"

    def positions(table):
        return read_rows(schema, table, "the history")[:, 0].tolist()

    frame = pd.read_csv(io.StringIO(text))
    for table in (frame, dict(frame)):
        with pytest.raises(pb.DataError, match="could be its labels"):
            positions(table)
    assert positions(pd.read_csv(io.StringIO(text), dtype={"arm": str})) == [0, 1]
    assert positions(frame.assign(arm=[0, 1])) == [0, 1]
