"""Rows are proved independent, or tried hard, and every way of coupling them is refused."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor.signal import convolve1d

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.checks.independence import judge_rows
from pmbandit.model.checks.rowfacts import PerRow
from pmbandit.model.graphs.basic import Interpreted
from tests.zoo import ZOO


class Opaque(Op):
    """A NumPy function of a vector, which no rule can see into."""

    def __init__(self, function):
        self.function = function

    def make_node(self, x):
        return Apply(self, [x], [pt.dvector()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(self.function(inputs[0]), float)


class Columns:
    def __init__(self):
        self.x, self.table = pm.Data("x", np.ones(9)), pm.Data("table", np.ones((9, 3)))
        self.arm = pm.Data("arm", np.zeros(9, int))
        self.count = self.x.shape[0]
        self.row = pt.arange(self.count)


def scan(step, sequences, **options):
    return pytensor.scan(step, sequences, return_updates=False, **options)


def lagged(x, lag):
    return pt.zeros_like(x)[lag:].set(x[:-lag])


def rarely(c, value):
    return pt.switch(pt.eq(c.x, 123456.789), value, c.x)


PICKS, POSITION, COUNT = "picks rows", "row's position", "number of rows"
REDUCES, RUNS, TRIAL = "reduces over", "runs along", "reordered or left out"

COUPLED = {
    "seven rows back": (lambda c: lagged(c.x, 7), PICKS),
    "a million rows back": (lambda c: lagged(c.x, 10**6), PICKS),
    "back by an index": (lambda c: c.x[pt.maximum(c.row - 7, 0)], PICKS),
    "padded": (lambda c: pt.concatenate([pt.zeros(5000), c.x])[: c.count], "joins other"),
    "padded by pad": (lambda c: pt.pad(c.x, (9000, 0))[: c.count], "joins other"),
    "tiled calendar": (lambda c: pt.tile(np.arange(365) // 360, c.count)[: c.count], TRIAL),
    "weekend": (lambda c: c.x + (c.row % 7 >= 5), POSITION),
    "late rows": (lambda c: c.x * (c.row < 10**6), POSITION),
    "season": (lambda c: c.x * pt.arange(12.0)[c.row // 30 % 12], POSITION),
    "first of a table": (lambda c: c.x * pt.arange(9999.0)[: c.count], POSITION),
    "counted from one": (lambda c: c.x * pt.minimum(pt.arange(1, c.count + 1), 9), POSITION),
    "long histories": (lambda c: c.x * (c.count > 10**4), COUNT),
    "share of the rows": (lambda c: c.x / c.x.size, COUNT),
    "first row": (lambda c: c.x - c.x[0], PICKS),
    "marked row": (lambda c: c.x[-1].set(0), PICKS),
    "row named by a column": (lambda c: c.x[c.arm], PICKS),
    "difference": (lambda c: pt.concatenate([pt.zeros(1), pt.diff(c.x)]), PICKS),
    "rare roll": (lambda c: rarely(c, pt.roll(c.x, 1)), PICKS),
    "rare flip": (lambda c: rarely(c, pt.flip(c.table, 0)[:, 0]), PICKS),
    "rare sum": (lambda c: rarely(c, pt.cumsum(c.x)), RUNS),
    "rare sort": (lambda c: rarely(c, pt.sort(c.x)), RUNS),
    "rare rank": (lambda c: rarely(c, pt.argsort(c.x)), RUNS),
    "rare mean": (lambda c: rarely(c, c.x - c.x.mean()), REDUCES),
    "rare softmax": (lambda c: rarely(c, pt.special.softmax(c.x, axis=0)), f"{RUNS}|{REDUCES}"),
    "rare Gram matrix": (lambda c: rarely(c, (c.table @ (c.table.T @ c.table))[:, 0]), REDUCES),
    "any outlier": (lambda c: c.x * pt.any(c.x > 1e12), REDUCES),
    "best row": (lambda c: c.x + c.x.argmax(), REDUCES),
    "total by arm": (lambda c: pt.zeros(3)[c.arm].inc(c.x)[c.arm], "gathers"),
    "convolution": (lambda c: convolve1d(c.x, np.ones(3))[: c.count], "convolves"),
    "carry-over": (
        lambda c: scan(lambda x, total: x + (total > 1e12), c.x, outputs_info=np.float64(0)),
        "scan",
    ),
    "opaque lag": (
        lambda c: Opaque(lambda x: np.append(np.zeros(40), x)[: len(x)])(c.x),
        TRIAL,
    ),
    "opaque weekend": (lambda c: Opaque(lambda x: x + (np.arange(len(x)) % 7 >= 5))(c.x), TRIAL),
    "opaque at a threshold": (
        lambda c: pt.switch(c.x > 5e4, Opaque(np.cumsum)(c.x), c.x),
        TRIAL,
    ),
    "opaque if negative": (lambda c: Opaque(lambda x: x - min(x.min(), 0))(c.x), TRIAL),
    "repeats": (lambda c: c.x * pt.eq(c.x[:, None], c.x).sum(axis=1), TRIAL),
    "shifted in a longer array": (
        lambda c: pt.zeros(c.count + 365)[365:].set(c.x)[: c.count],
        TRIAL,
    ),
    "reshaped, not transposed": (lambda c: c.table.reshape((3, -1))[0], TRIAL),
}

WEIGHTS = np.array([0.5, -1.0, 2.0])

PROVED = {
    "row's own mean": lambda c: (c.table - c.table.mean(axis=1, keepdims=True)).std(axis=1),
    "along a row": lambda c: pt.sort(c.table.cumsum(axis=1)[:, ::-1], axis=1)[:, 0],
    "row's own softmax": lambda c: pt.special.softmax(c.table, axis=-1) @ WEIGHTS,
    "row's best": lambda c: c.table.argmax(axis=1) + pt.logsumexp(c.table, axis=1),
    "transposed": lambda c: WEIGHTS @ (np.eye(3) @ c.table.T),
    "stacked": lambda c: pt.stack([c.x, pt.ones_like(c.x), pt.ones(c.count)]).sum(axis=0),
    "own entry": lambda c: c.table[c.row, c.arm],
    "taken along": lambda c: pt.take_along_axis(c.table, c.arm[:, None], 1)[:, 0],
    "one-hot": lambda c: pt.zeros((c.count, 3))[c.row, c.arm].set(c.x) @ WEIGHTS,
    "written column": lambda c: c.table[:, 1].set(c.x).prod(axis=1),
    "looked up": lambda c: (pt.as_tensor(np.ones((2, 3, 3)))[:, c.arm] * c.table).sum((0, 2)),
    "outer products": lambda c: (c.table[:, :, None] @ c.table[:, None, :])[:, 0, 1],
    "reshaped": lambda c: c.x.reshape((-1, 1)).ravel() + c.table.reshape((c.count, 3, 1))[:, 0, 0],
}

TRIED = {
    "opaque": lambda c: Opaque(np.tanh)(c.x),
    "flat index": lambda c: c.table.ravel()[3 * c.row + c.arm],
    "diagonal": lambda c: pt.diag(c.table @ c.table.T),
    "masked": lambda c: c.x[c.x > 0.5].set(c.x[c.x > 0.5] ** 2),
    "mapped": lambda c: scan(lambda row, x: row.sum() * x, [c.table, c.x]),
    "mapped by number": lambda c: scan(lambda row, x: x[row], c.row, non_sequences=c.x),
    "scan along a row": lambda c: scan(
        lambda cell, total: cell + total / 2, c.table.T, outputs_info=pt.zeros_like(c.x)
    )[-1],
    "einsum": lambda c: pt.einsum("ij,jk,ik->i", c.table, np.eye(3), c.table),
    "solved": lambda c: pt.linalg.solve(np.eye(3) + 1, c.table.T)[0],
    "repeated": lambda c: c.x * pt.repeat(2.0, c.count) + pt.tile(WEIGHTS, (c.count, 1))[:, 0],
    "width by division": lambda c: c.x / (c.table.size // c.count),
    "shape of a row": lambda c: (c.table + pt.ones_like(c.table[0])).sum(axis=1),
    "laid end to end": lambda c: pt.concatenate([c.x, 2 * c.x])[c.count :],
}


def compiled(write, place="likelihood"):
    with pm.Model() as model:
        columns, y, w = Columns(), pm.Data("y", np.ones(9)), pm.Normal("w")
        plain = w * (columns.x + columns.table[:, 0]) + pt.zeros(3)[columns.arm]
        written = plain + w * write(columns)
        pm.Normal("obs", written if place == "likelihood" else plain, 1, observed=y)
        if place == "Potential":
            pm.Potential("extra", pt.sum(-((y - written) ** 2)))
    return compile_model(model, written if place == "reward" else plain)


def is_proved(model):
    outputs = [term.log_density for terms in model.terms.values() for term in terms]
    inputs = dict.fromkeys(model.expressions.inputs.values(), PerRow(0))
    return set(judge_rows([*outputs, model.reward.expression], inputs)) == {PerRow(0)}


@pytest.mark.parametrize(("write", "cause"), COUPLED.values(), ids=COUPLED)
def test_coupled_rows_are_refused_with_the_cause(write, cause):
    with pytest.raises(
        pb.ModelError, match=f"'obs' couples the rows.*({cause}).*column of its own"
    ):
        compiled(write)


@pytest.mark.parametrize("name", ["seven rows back", "weekend", "rare sum", "opaque lag"])
@pytest.mark.parametrize(("place", "subject"), [("Potential", "'extra'"), ("reward", "reward")])
def test_potentials_and_the_reward_keep_the_same_rule(name, place, subject):
    with pytest.raises(pb.ModelError, match=f"{subject} couples the rows"):
        compiled(COUPLED[name][0], place)


def test_a_latent_variable_of_the_rows_hides_no_coupling():
    with pm.Model() as model:
        x, w = pm.Data("x", np.zeros(0)), pm.Normal("w")
        mean = w * lagged(x, 7) + pm.Normal("noise", shape=x.shape)
        pm.Normal("obs", mean, 1, observed=pm.Data("y", np.zeros(0)))
    with pytest.raises(pb.ModelError, match="couples the rows"):
        compile_model(model, w * x)


@pytest.mark.parametrize("write", PROVED.values(), ids=PROVED)
def test_what_is_proved_gives_each_row_its_own_value(write):
    model, rng = compiled(write, "reward"), np.random.default_rng(0)
    assert is_proved(model)
    inputs = [*model.parameters.natural_values, *model.expressions.inputs.values()]
    reward = Interpreted(inputs, [model.reward.expression])
    rows = [rng.normal(size=30), rng.normal(size=(30, 3)), rng.integers(3, size=30), np.zeros(30)]
    alone = [reward(1.0, *(values[[row]] for values in rows))[0][0] for row in range(30)]
    np.testing.assert_allclose(reward(1.0, *rows)[0], alone)


@pytest.mark.parametrize("write", TRIED.values(), ids=TRIED)
def test_independent_rows_pass_the_trial(write):
    assert [column.name for column in compiled(write).schema.columns] == ["x", "table", "arm", "y"]


def test_a_density_may_check_its_support_for_the_whole_batch():
    with pm.Model() as model:
        alpha = pt.exp(pm.Normal("w") * pm.Data("x", np.zeros(0)))
        pm.StickBreakingWeights("obs", alpha, 2, observed=pm.Data("y", np.zeros((0, 3))))
    assert compile_model(model, alpha).schema.outcomes[0].shape == (3,)


# PyMC 5 rewrites the shapes in an HSGP beyond the rules, so that one passes by trial.
@pytest.mark.parametrize("name", [name for name in ZOO if name != "hsgp"])
def test_the_zoo_needs_no_trial(name):
    problem = ZOO[name]()
    assert is_proved(compile_model(problem.model, problem.reward))
