"""Imports point one way between the layers, and all that is public is documented."""

import ast
import graphlib
import inspect
import re
import sys
import typing
from pathlib import Path

import pytest

import pmbandit as pb

PACKAGE = Path(pb.__file__).parent
FILES = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py"))

# A part may import from the layers below its own, and not from its neighbours.
LAYERS = [
    {"__init__"},
    {"game"},
    {"plots"},
    {"evaluation"},
    {"policies"},
    {"step", "approximate"},
    {"bandit"},
    {"opening", "reports"},
    {"core"},
    {"resuming"},
    {"state", "locking", "stored_settings"},
    {"settings", "truth"},
    {"rules"},
    {"log"},
    {"posterior", "problem"},
    {"samplers", "actions"},
    {"model", "optimizers"},
    {"rows"},
    {"decision", "seeds", "progress", "kernel", "priors", "theory"},
    {"notebook"},
    {"options", "wording"},
    {"errors"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def part_of(file):
    return file.split("/")[0].removesuffix(".py")


def imported_names(file, source):
    """Every import as a full dotted name, those inside functions included."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_allowed(file, name):
    part, (library, *inner) = part_of(file), name.split(".")
    if library == "pmbandit":
        target = inner[0] if inner and inner[0] in DEPTH else "__init__"
        if target in ("priors", "theory") and target != part:
            return part in ("__init__", "plots", "evaluation")
        return target == part or DEPTH[target] > DEPTH[part]
    if library in ("pymc", "pytensor"):
        return part in ("model", "priors") or file in (
            "samplers/refit.py",
            "approximate/variational.py",
            "kernel.py",
        )
    if part == "theory":
        return library in {"numpy", "scipy", *sys.stdlib_module_names}
    return True


def forbidden_imports(file, source):
    return [name for name in imported_names(file, source) if not is_allowed(file, name)]


def test_every_part_has_a_layer():
    assert {part_of(file) for file in FILES} == set(DEPTH)


def test_imports_keep_to_the_layers():
    found = {file: forbidden_imports(file, (PACKAGE / file).read_bytes()) for file in FILES}
    assert not {file: names for file, names in found.items() if names}


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("model/graphs/basic.py", "def late():\n    from pmbandit.samplers import NUTS"),
        ("optimizers/line.py", "from pmbandit import samplers"),
        ("policies/glm.py", "from pmbandit import Bandit"),
        ("actions/box.py", "import pmbandit"),
        ("samplers/moves.py", "import pytensor.tensor as pt"),
        ("samplers/moves.py", "from pmbandit.priors import horseshoe"),
        ("priors/sparse.py", "from pmbandit.model import compile_model"),
        ("theory/bounds.py", "import pandas"),
    ],
)
def test_a_planted_import_is_caught(file, source):
    assert forbidden_imports(file, source)


def circle(sources):
    """Return modules that import each other in a circle, lazily or for typing too, if any do."""
    modules = {"pmbandit." + f[:-3].replace("/", ".").removesuffix(".__init__"): f for f in sources}
    imports = {
        module: {
            name if name in modules else name.rpartition(".")[0]
            for name in imported_names(file, sources[file])
        }
        for module, file in modules.items()
    }
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]


def test_no_modules_import_in_a_circle():
    sources = {file: (PACKAGE / file).read_text(encoding="utf-8") for file in FILES}
    assert not circle(sources)
    sources["model/compiled.py"] += "def late():\n    from pmbandit.model.cache import _pickled"
    assert "pmbandit.model.cache" in circle(sources)


def public_objects(module):
    """The module's exports, those of the modules that it exports, and their classes' methods."""
    for name in module.__all__:
        value = getattr(module, name)
        if typing.get_origin(value):
            continue  # A type alias cannot hold a docstring.
        yield f"{module.__name__}.{name}", value
        if inspect.ismodule(value):
            yield from public_objects(value)
        elif inspect.isclass(value):
            for attribute, member in vars(value).items():
                is_code = inspect.isroutine(member) or isinstance(member, property)
                if is_code and not attribute.startswith("_"):
                    yield f"{module.__name__}.{name}.{attribute}", getattr(value, attribute)


def has_docstring(value):
    if inspect.isclass(value):
        # A dataclass without a docstring is given its signature as one.
        return bool(value.__doc__) and not value.__doc__.startswith(f"{value.__name__}(")
    return bool(inspect.getdoc(value))


def test_every_public_name_has_a_docstring():
    objects = dict(public_objects(pb))
    assert {"pmbandit.Bandit.ask", "pmbandit.theory.eluder_bound"} <= set(objects)
    assert not [name for name, value in objects.items() if not has_docstring(value)]


def test_the_reference_lists_every_public_name():
    page = (PACKAGE.parent / "docs/api.md").read_text(encoding="utf-8")
    modules = [value for name in pb.__all__ if inspect.ismodule(value := getattr(pb, name))]
    names = [name for module in [pb, *modules] for name in module.__all__]
    assert not [name for name in names if not re.search(rf"`(pb\.)?{name}`", page)]
