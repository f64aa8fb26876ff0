"""The Python blocks of the README and of each page of the manual run, in order."""

import multiprocessing
import re
import shutil
import signal
import warnings
from datetime import timedelta
from functools import partial, partialmethod
from itertools import count
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from tests.log.helpers import Clock, forks, in_child, killed_at

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CONTINUES = re.compile(r"The examples continue from \[[^]]+\]\((.+?\.md)#.+?\)")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


def run_blocks(page, count=None):
    """A page that says it continues from another starts with that page's first block."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    if link := CONTINUES.search(text):
        namespace = run_blocks(page.parent / link[1], count=1)
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python"), "a block is indented, or is not closed"
    with warnings.catch_warnings(action="error", category=pb.SamplerWarning):
        for block in blocks[:count]:
            # The blank lines make a traceback give the page's own line numbers.
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(source, page, "exec"), namespace)
    return namespace


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    run_blocks(page)


@pytest.fixture
def clock(tmp_path, monkeypatch):
    """Gives a page's bandits a seed, and a clock that the test moves."""
    monkeypatch.chdir(tmp_path)
    start = partialmethod(pb.Bandit.__init__, clock=(clock := Clock()), random_seed=1)
    monkeypatch.setattr(pb.Bandit, "__init__", start)
    return clock


@pytest.mark.slow
def test_the_web_server_finds_the_best_arm_although_the_worst_sells_soonest(clock):
    page, rng = run_blocks(ROOT / "docs/serving.md"), np.random.default_rng(1)
    rates, waits, due = {"A": 0.25, "B": 0.45, "C": 0.15}, {"A": 1, "B": 2.9, "C": 0}, []
    for day in range(9):
        shown = {n: page["post"]("/decide", visitor=n)[1] for n in range(80 * day, 80 * day + 80)}
        for visitor, reply in shown.items():
            if rng.random() < rates[reply["arm"]]:
                due.append((visitor, clock.now + timedelta(days=waits[reply["arm"]])))
        clock.advance(1.1)  # B's purchases are then reported after their deadline.
        for visitor, time in (each for each in due if each[1] <= clock.now):
            assert page["post"]("/purchase", visitor=visitor, time=str(time))[0] == "200 OK"
        due = [each for each in due if each[1] > clock.now]
    table = page["bandit"].summary(probability=0.999)
    assert table["probability_best"].iloc[1] > 0.95
    assert ((table["lower"] < [*rates.values()]) & (table["upper"] > [*rates.values()])).all()
    assert np.mean([reply["arm"] == "B" for reply in shown.values()]) > 0.9


@pytest.mark.slow
def test_the_daily_job_counts_every_sale_made_in_time_although_its_start_varies(clock):
    page, rng = run_blocks(ROOT / "docs/daily-batch.md", count=1), np.random.default_rng(1)
    start, best, purchases = clock.now, {"new": "coupon", "loyal": "none"}, []
    for day in range(11):
        clock.now = start + timedelta(days=day, minutes=rng.uniform(0, 5))
        segments = rng.choice([*best], 200 * (day < 7))
        customers = pd.DataFrame({"customer": 200 * day + np.arange(len(segments))})
        heard = pd.DataFrame(
            [p for p in purchases if p[1] <= clock.now], None, ["customer", "time"]
        )
        plan = page["daily_job"](customers.assign(segment=segments), heard)
        is_best = plan["offer"] == plan["segment"].map(best)
        for customer in plan["customer"][rng.random(len(plan)) < 0.2 + 0.2 * is_best]:
            purchases.append((customer, clock.now + timedelta(days=rng.uniform(0, 3))))
        assert day != 6 or is_best.mean() > 0.9
    bandit = pb.Bandit.open(page["model"], "offers.db", read_only=True)
    assert (len(bandit.history), bandit.history["bought"].sum()) == (1400, len(purchases))
    for segment, offer in best.items():
        advice = bandit.recommend({"segment": segment}, probability=0.999)
        assert advice.action == {"offer": offer} and advice.lower < 0.4 < advice.upper


def crashed_at_each_statement(log, work):
    """Kill `work` at each of its SQL statements in turn, each time on the log as it is now.

    After each kill, yield what `work` had put in its queue.
    """
    pb.copy_log(log, "before.db")
    for limit in count():
        for name in Path().glob(f"{log}*"):
            name.unlink()
        shutil.copy("before.db", log)
        answers = multiprocessing.SimpleQueue()
        code = in_child(partial(killed_at, limit, partial(work, answers.put)))
        yield [answers.get() for _ in iter(answers.empty, True)]
        if code == 0:
            assert limit > 30
            return
        assert code == -signal.SIGKILL


@forks
@pytest.mark.slow
def test_the_web_server_can_crash_at_any_step_and_its_clients_retry(clock):
    def requests(answer):
        page["bandit"] = pb.Bandit.open(page["model"], "site.db")
        answer(page["post"]("/decide", visitor="ben"))
        answer(page["post"]("/purchase", visitor="ben", time=str(clock.now)))

    page = run_blocks(ROOT / "docs/serving.md")
    for before_the_crash in crashed_at_each_statement("site.db", requests):
        requests((retried := []).append)
        assert retried[: len(before_the_crash)] == before_the_crash
        made = page["bandit"].decisions
        assert made[["key", "outcome_sold"]].values.tolist() == [["ada", 1], ["ben", 1]]
        assert retried == [("200 OK", {"arm": made["action_arm"][1]}), ("200 OK", {})]


@forks
@pytest.mark.slow
def test_the_daily_job_can_crash_at_any_step_and_be_run_again(clock):
    def job(answer):
        answer(page["daily_job"](customers, purchases)["offer"].tolist())

    page = run_blocks(ROOT / "docs/daily-batch.md")
    customers = pd.DataFrame({"customer": ["Di", "Ada", "Ed"], "segment": "new"})
    purchases = pd.DataFrame({"customer": ["Ben"], "time": [clock.now + timedelta(days=2)]})
    clock.advance(3.1)
    for before_the_crash in crashed_at_each_statement("offers.db", job):
        job((retried := []).append)
        assert before_the_crash in ([], retried)
        bandit = pb.Bandit.open(page["model"], "offers.db", read_only=True)
        made = bandit.decisions.set_index("key")
        assert made.index.tolist() == ["Ada", "Ben", "Cy", "Di", "Ed"]
        assert [made["action_offer"][customers["customer"]].tolist()] == retried
        assert bandit.history["bought"].tolist() == [0, 1, 0]


def test_a_page_continues_from_only_the_first_block_of_another(tmp_path):
    (tmp_path / "first.md").write_text("```python\none = 1\n```\n\n```python\none = 0\n```\n")
    page = tmp_path / "page.md"
    page.write_text("The examples continue from [it](first.md#top).\n```python\ntwo = one + 1\n```")
    assert run_blocks(page)["two"] == 2


def test_a_broken_block_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nzero = 0\n```\n\nProse.\n\n```python\n1 / zero\n```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run_blocks(page)
    assert caught.traceback[-1].lineno + 1 == 8


@pytest.mark.filterwarnings("default")
def test_a_doubtful_draw_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nimport warnings, pmbandit\nwarnings.warn('', pmbandit.SamplerWarning)\n```\n"
    )
    with pytest.raises(pb.SamplerWarning):
        run_blocks(page)
