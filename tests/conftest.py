import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell starts background jobs with SIGINT ignored, and some tests raise it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
