import pytensor
import pytest


@pytest.fixture
def evaluate():
    """Return a function that turns a graph into a callable of named variables, uncompiled."""

    def build(model, output, *names):
        mode = pytensor.compile.mode.Mode("py", None)
        return pytensor.function([model[name] for name in names], output, mode=mode)

    with pytensor.config.change_flags(cxx=""):
        yield build
