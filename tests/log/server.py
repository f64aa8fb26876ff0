"""A throwaway PostgreSQL server on this machine.

`python tests/log/server.py COMMAND ...` runs a command with one, whose address is then in the
environment variable PMBANDIT_TEST_POSTGRES.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from glob import glob
from pathlib import Path

VARIABLE, PASSWORD = "PMBANDIT_TEST_POSTGRES", "hush-4-tests"


def program(name):
    """Debian keeps the server's programs off the path."""
    return shutil.which(name) or max(glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None)


class Server:
    def __init__(self, folder):
        self.folder, self.process = Path(folder), None
        self.options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        (self.folder / "password").write_text(PASSWORD)
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # The server refuses to run as root.
            self.options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        command = "--username=tester --pwfile=password --auth=scram-sha-256 --no-sync -E UTF8 data"
        subprocess.run(
            [program("initdb"), "--no-locale", *command.split()], check=True, **self.options
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def start(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port)]
        for _ in range(1200):
            if self.process is None or self.process.poll() is not None:
                command = [program("postgres"), "-D", "data", "-k", "", *where]
                self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)
            if subprocess.run([program("pg_isready"), "--quiet", *where]).returncode == 0:
                return
            time.sleep(0.05)
        raise RuntimeError("PostgreSQL did not start.")

    def kill(self):
        """Kill every process of the server at once, so that it must recover from its own log."""
        import psutil

        parent = psutil.Process(self.process.pid)
        parent.suspend()
        for process in [*parent.children(), parent]:
            process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(2)  # A fast shutdown.
        self.process.wait()


@contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


if __name__ == "__main__":
    with running() as started:
        sys.exit(
            subprocess.run(sys.argv[1:], env=os.environ | {VARIABLE: started.address}).returncode
        )
