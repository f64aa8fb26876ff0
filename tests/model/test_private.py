"""What pmbandit relies on without a promise is still there, and is relied on in one file."""

import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph.op import Op

import pmbandit as pb
from pmbandit.model.functions import native
from pmbandit.model.graphs import compat, private


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


@pytest.mark.filterwarnings("ignore:xtensor module is experimental")
def test_every_op_that_is_matched_by_name_exists():
    xtensor = importlib.import_module("pytensor.xtensor")
    for module in pkgutil.walk_packages(xtensor.__path__, "pytensor.xtensor."):
        importlib.import_module(module.name)
    ops = descendants(Op)
    missing = {*private.Kind, *private.TRUSTED_MEANS} - {op.__name__ for op in ops}
    assert missing <= ({private.Kind.PLAIN_GENERATOR} if compat.IS_PYMC_5 else set())
    assert {str(getattr(op, "name", "")) for op in ops} >= private.TAKE_COUNTS


def test_default_transforms_and_numba_forms_are_found():
    rv = pm.HalfNormal.dist()
    assert private.default_transform(rv.owner.op, rv) is pm.distributions.transforms.log
    assert private.has_numba_form(pt.exp)
    assert not private.has_numba_form(type("Own", (Op,), {"perform": None})())


def test_a_graph_compiles_under_a_key_that_tells_it_from_another():
    x = pt.vector("x")
    sine, cosine = (native.compiled([x], [function(x)]) for function in (pt.sin, pt.cos))
    assert sine(np.ones(2))[0] == pytest.approx(np.sin([1, 1]))
    assert len({sine.graph.key, cosine.graph.key, None}) == 3


def test_a_splines_knots_are_found():
    spline = pytest.importorskip("formulae.transforms").BSpline()
    spline(np.arange(9.0), knots=[3.0], degree=2)
    knots, degree = private.knots_and_degree(spline)
    assert (np.unique(knots).tolist(), degree) == ([0, 3, 8], 2)


def test_no_other_file_relies_on_such_things():
    imports = r"pytensor\.link\.numba|from (pymc|pytensor|numba).* import .*\b_[a-z]"
    signs = re.compile(imports + r'|RV"|__name__ [=!]= "[A-Z]')
    files = Path(pb.__file__).parent.rglob("*.py")
    assert [path.name for path in files if signs.search(path.read_text("utf-8"))] == ["private.py"]
