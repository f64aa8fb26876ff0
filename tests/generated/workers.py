"""Judge models in other processes, so that one that hangs or segfaults costs only its own line."""

import multiprocessing
import queue
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.generated.catalogue import generate
from tests.generated.verdict import CRASHED, Finding, judge

MODELS_PER_PROCESS = 30
"""Compiled code is never freed."""
WAITING = 20
"""The time limit counts processor time. A process that idles gets this many times as long."""


class Job(NamedTuple):
    seed: int
    index: int
    models: int
    sampler: str
    time_limit: float


class Result(NamedTuple):
    index: int
    summary: str = "(not generated)"
    description: str = ""
    replaced: int = 0
    seconds: float = 0.0
    finding: Finding | None = None


def _serve(connection):
    while True:
        job, start = connection.recv(), time.process_time()
        # The signal's default action ends the process, even within compiled code.
        signal.setitimer(signal.ITIMER_PROF, job.time_limit)
        case = generate(job.seed, job.index)
        result = Result(job.index, case.summary, case.description, case.replaced)
        connection.send(result)
        finding = judge(case, models=job.models, sampler=job.sampler, looks_again=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.send(result._replace(seconds=time.process_time() - start, finding=finding))


class Worker:
    """One process at a time, started when needed."""

    def __init__(self):
        self._process, self._connection, self._served = None, None, 0

    def run(self, job):
        if self._process is None:
            self._start()
        result = Result(job.index)
        try:
            self._connection.send(job)
            while result.finding is None and self._connection.poll(WAITING * job.time_limit):
                result = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
        if result.finding is None:
            return self._crashed(result, job)
        self._served += 1
        if self._served == MODELS_PER_PROCESS:
            self.stop()
        return result

    def stop(self):
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.join()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process, self._served = context.Process(target=_serve, args=(theirs,), daemon=True), 0
        self._process.start()
        theirs.close()

    def _crashed(self, result, job):
        code = self._process.exitcode
        self.stop()
        if code in (None, -signal.SIGPROF):
            finding = Finding(CRASHED, f"no end within {job.time_limit:g} s")
            return result._replace(seconds=job.time_limit, finding=finding)
        return result._replace(finding=Finding(CRASHED, f"the process ended with code {code}"))


def run_all(jobs, cores):
    """Yield the jobs' results, in order."""
    workers, idle = [Worker() for _ in range(cores)], queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job):
        worker = idle.get()
        try:
            return worker.run(job)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(cores)
    try:
        yield from threads.map(run, jobs)
    finally:
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()
