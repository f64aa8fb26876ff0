"""Models as others write them run with no edit, or are refused with advice that works."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Eye

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.checks.rows import Rows
from pmbandit.model.graphs.basic import Interpreted, substitute
from pmbandit.model.meaning.means import default_reward
from tests.gallery import GALLERY, REFUSED, tables
from tests.gallery.rewritten import REWRITTEN
from tests.zoo.compare import largest_score


def on_new_rows(example, seed, count):
    """Return our log likelihood and rewards, and those of the model when built on those rows."""
    rng, ours = np.random.default_rng(seed), compile_model(example.model, example.reward)
    data = example.table(rng, count)
    theirs, rows = example.build(data), ours.rows.read(data, "the rows")
    theta = ours.constrain(
        ours.parameters.start + rng.uniform(-0.5, 0.5, len(ours.parameters.start))
    )
    values = ours.layout.unpack(theta)
    fixed = {rv: values.get(rv.name, values.get(f"{rv.name}_")) for rv in theirs.free_RVs}
    fixed = {rv: rv.type.make_constant(value) for rv, value in fixed.items()}
    (rv,) = theirs.observed_RVs
    if "Minibatch" in type(rv.owner.op).__name__:  # A total_size of all the rows.
        theirs.observed_RVs = [rv.owner.inputs[0]]
        theirs.rvs_to_values[rv.owner.inputs[0]] = theirs.rvs_to_values[rv]
    reward = theirs[example.reward] if example.reward else default_reward(theirs)
    density = pm.logp(substitute([rv], fixed)[0], theirs.rvs_to_values[rv]).sum()
    expected = Interpreted([], [density, *substitute([reward], fixed)])()
    inputs, output = ours.reward._graph()
    (rewards,) = Interpreted(inputs, [output])(theta, *(c.of(rows) for c in ours.reward.columns))
    return np.r_[ours.likelihood.of_rows(theta[None], rows).sum(), rewards], np.r_[*expected]


@pytest.mark.parametrize("name", GALLERY)
@settings(derandomize=True, deadline=None, max_examples=2)
@given(st.integers(0, 2**32), st.integers(5, 12))
def test_the_density_and_the_reward_on_new_rows_are_the_originals(name, seed, count):
    np.testing.assert_allclose(*on_new_rows(GALLERY[name], seed, count), rtol=1e-6)


def test_columns_that_are_mixed_up_are_caught(monkeypatch):
    read = Rows.read

    def swapped(self, table, where):
        return read(self, table.rename(columns={"x": "z", "z": "x"}), where)

    monkeypatch.setattr(Rows, "read", swapped)
    assert not np.allclose(*on_new_rows(GALLERY["robust"], 0, 8))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::scipy.integrate.ODEintWarning")  # At far starts of a search.
@pytest.mark.parametrize("name", GALLERY)
def test_draws_agree_with_a_long_run_on_the_original(name):
    example, count = GALLERY[name], 300 if name == "ode" else 1000
    data = example.data
    bandit = pb.Bandit(example.model, None, data, reward=example.reward, random_seed=1)
    actions = {column: data[column][:5] for column in example.actions}
    read = compile_model(example.model, example.reward).reward.read
    context = {c.name: data[c.name][0] for c in read if c.name not in actions}
    thetas = [d.theta for d in bandit.ask_batch([context] * count, actions=actions)]
    options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
    names = [rv.name for rv in example.original.free_RVs]
    with warnings.catch_warnings(action="ignore"):  # PyMC warns of its own ODE op.
        reference = pm.sample(
            count,
            tune=count // 2,
            chains=2,
            cores=1,
            target_accept=0.9,
            model=example.original,
            var_names=names,
            **options,
        ).posterior
    theirs = {name: reference[name].values for name in names}
    ours = {n: np.array([[theta.get(n, theta.get(f"{n}_")) for theta in thetas]]) for n in names}
    worst, limit, where = largest_score(ours, theirs)
    assert worst < limit, where


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_thing_and_its_advice_works(name):
    (build, message, recipe), data = REFUSED[name], tables.survey(np.random.default_rng(0), 60)
    with pytest.raises(pb.ModelError, match=message):
        compile_model(pb.with_columns(build(data), data))
    model, data = recipe(data)
    assert len(compile_model(pb.with_columns(model, data)).rows.read(data, "the rows")) == 60


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_process_has_the_originals_covariance_on_new_rows(name):
    rng, build = np.random.default_rng(0), REWRITTEN[name]
    data, new = tables.survey(rng, 30), tables.survey(rng, 7)
    ours, theirs = compile_model(pb.with_columns(build(data), data)), build(new)
    (process,), rows = ours.processes, ours.rows.read(new, "the rows")
    cells = np.hstack([rows[:, ours.schema.by_name[each.name].span] for each in process.inputs])
    matrix = process.kernel_at(pt.constant(cells))
    original = next(v for v in ancestors(theirs.observed_RVs) if is_stabilised(v))
    outputs = [pt.triu(matrix, 1), pt.triu(original, 1)]
    values = {
        rv: pt.full(rv.type.shape, 1.3, "float64")
        for rv in [*ours.source.free_RVs, *theirs.free_RVs]
        if "anchors" not in rv.name and "rotated" not in rv.name
    }
    np.testing.assert_allclose(*Interpreted([], substitute(outputs, values))(), rtol=1e-7)


def is_stabilised(variable):
    """PyMC adds its jitter last, as a multiple of the identity."""
    terms = variable.owner.inputs if variable.owner and str(variable.owner.op) == "Add" else []
    factors = terms[1].owner.inputs if terms and terms[1].owner else []
    return any(factor.owner and isinstance(factor.owner.op, Eye) for factor in factors)
