"""Compression never changes the likelihood."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from pmbandit.model import compile_model
from pmbandit.rows.compression import CompressedRows, GrowingRows
from pmbandit.samplers.target import Target
from tests import models

ROWS = st.lists(
    st.tuples(
        st.integers(0, 1), st.integers(0, 2), st.sampled_from([0.0, 2.5]), st.floats(-50, 50)
    ),
    max_size=60,
)
POSITION = np.random.default_rng(0).normal(size=7)


def by_scipy(rows):
    arm, segment, price, y = rows.T
    mean = POSITION[:6].reshape(2, 3)[arm.astype(int), segment.astype(int)] + price * POSITION[6]
    return stats.norm.logpdf(POSITION).sum() + stats.norm.logpdf(y, mean).sum()


def by_pmbandit(table):
    return Target(compile_model(models.contextual()), table).log_densities(POSITION[None])[0]


def evidence_of(rows):
    evidence = CompressedRows(compile_model(models.contextual()).schema)
    evidence.add(rows)
    return evidence


@settings(derandomize=True, deadline=None, max_examples=60)
@given(ROWS, st.integers(0, 60))
def test_any_split_of_any_rows_has_scipys_density(rows, cut):
    rows = np.array(rows).reshape(-1, 4)
    expected = pytest.approx(by_scipy(rows), rel=1e-9)
    evidence = pickle.loads(pickle.dumps(evidence_of(rows[:cut])))
    joined = evidence.table.joined(GrowingRows.empty(evidence.schema).change(rows[cut:], None))
    first, second = joined.halves()
    evidence.add(rows[cut:])
    assert by_pmbandit(joined) == expected
    assert by_pmbandit(first.joined(second)) == expected
    assert by_pmbandit(evidence.table) == expected
    assert len(evidence.table) <= 2 * 12


def test_a_long_first_batch_is_pooled_like_single_rows_and_can_grow():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(2, size=(90, 2)), rng.poisson(9, 90), rng.normal(size=90)])
    evidence, one_by_one = evidence_of(rows[:60]), evidence_of(rows[:1])
    evidence.add(rows[60:])
    one_by_one.add(rows[1:])
    assert len(evidence.table) == len(one_by_one.table) < 90
    assert by_pmbandit(evidence.table) == pytest.approx(by_scipy(rows), rel=1e-9)


def test_pooling_at_the_mean_alone_would_be_caught():
    rows = np.array([[0, 0, 1.0, y] for y in (0.0, 1.0, 5.0)])
    table = evidence_of(rows).table
    table.arrays[0][-1][:2] = 2.0
    assert by_pmbandit(table) != pytest.approx(by_scipy(rows), rel=1e-3)
