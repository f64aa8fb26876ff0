"""Judge generated models. The exit code is 1 if any is silently wrong or crashes."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import pymc as pm

import pmbandit as pb
from tests.generated.comparison import FALSE_ALARM, TAIL, limit, smallest_errors
from tests.generated.play import Effort
from tests.generated.quadrature import LEAST_EFFECTIVE_SIZE
from tests.generated.verdict import CRASHED, VERDICTS, WRONG
from tests.generated.workers import Job, run_all

MOST_FIGURES = 56
"""Of a small model: fourteen for each of three parameters and the reward."""


def indices(text):
    return [int(index) for index in text.split(",")]


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=300, help="models, which share the 1%% risk")
    parser.add_argument("--first", type=int, default=0, help="the index to start from")
    parser.add_argument("--only", type=indices, help="judge just these, and print every figure")
    parser.add_argument("--sampler", choices=["auto", "nuts", "smc"], default="auto")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--time-limit", type=float, default=180, help="processor seconds a model")
    return parser.parse_args()


def line(result):
    finding = result.finding
    reason = f"  => {finding.reason}" if finding.reason else ""
    return (
        f"{result.index:4} {finding.verdict:14} {result.seconds:5.1f} s  {result.summary}{reason}"
    )


def totals(results):
    counts = Counter(result.finding.verdict for result in results)
    warned = sum(r.finding.verdict == WRONG and r.finding.flagged > 0 for r in results)
    return (
        f"{len(results)} models: {', '.join(f'{counts[name]} {name}' for name in VERDICTS)} "
        f"({warned} of the last warned of other draws).\n"
        f"{sum(result.replaced for result in results)} were replaced for want of an oracle. "
        f"{sum(result.seconds for result in results) / 60:.1f} processor minutes."
    )


def power(models):
    draws = Effort().draws
    errors = smallest_errors(draws, limit(MOST_FIGURES, models), LEAST_EFFECTIVE_SIZE)
    return (
        f"Right draws fail a run of {models} with a chance of at most {FALSE_ALARM:.0%}. "
        f"A series of {draws} draws shows, half of the time, a mean {errors['mean']:.2f} sd off, "
        f"an sd {errors['sd']:.0%} off, a {TAIL:.0%} tail that holds {errors['thin tail']:.1%} or "
        f"{errors['thick tail']:.1%}, or an autocorrelation of {errors['autocorrelation']:.2f}."
    )


def main():
    options = parse()
    chosen = options.only or range(options.first, options.first + options.count)
    jobs = [
        Job(options.seed, index, options.count, options.sampler, options.time_limit)
        for index in chosen
    ]
    print(f"Seed {options.seed}, {Path(pb.__file__).parent}, PyMC {pm.__version__}", flush=True)
    results = []
    for result in run_all(jobs, options.cores):
        results.append(result)
        print(line(result), flush=True)
        if options.only:
            print(result.description, result.finding.table(), "", sep="\n", flush=True)
    print(totals(results), power(options.count), sep="\n")
    return any(result.finding.verdict in (WRONG, CRASHED) for result in results)


if __name__ == "__main__":
    sys.exit(main())
