"""The Python blocks of the README and of each page of the manual run, in order."""

import re
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from tests.log.helpers import Clock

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
    monkeypatch.setattr(pb, "Bandit", partial(pb.Bandit, clock=(clock := Clock()), random_seed=1))
    return clock


@pytest.mark.slow
def test_the_web_server_finds_the_best_arm_although_the_worst_sells_soonest(clock):
    page, rng = run_blocks(ROOT / "docs/serving.md"), np.random.default_rng(1)
    rates, waits, due = {"A": 0.25, "B": 0.45, "C": 0.15}, {"A": 1, "B": 2, "C": 0}, {}
    for day in range(9):
        shown = [page["post"]("/decide")[1] for _ in range(80)]
        for reply in (reply for reply in shown if rng.random() < rates[reply["arm"]]):
            due.setdefault(day + waits[reply["arm"]], []).append(reply["id"])
        assert {page["post"]("/purchase", id=n)[0] for n in due.get(day, ())} == {"200 OK"}
        clock.advance(1)
    table = page["bandit"].summary(probability=0.999)
    assert table["probability_best"].iloc[1] > 0.95
    assert ((table["lower"] < [*rates.values()]) & (table["upper"] > [*rates.values()])).all()
    assert np.mean([reply["arm"] == "B" for reply in shown]) > 0.9


@pytest.mark.slow
def test_the_daily_job_finds_each_segments_best_offer_through_crashes_and_reruns(clock):
    page, rng = run_blocks(ROOT / "docs/daily-batch.md"), np.random.default_rng(1)
    purchases, best = pd.DataFrame({"id": [], "day": []}), {"new": "coupon", "loyal": "none"}
    for day in range(8):
        customers = pd.DataFrame({"segment": rng.choice([*best], 200)})
        if day % 3 == 0:
            page["open_bandit"]().ask_batch(customers)
        plan, again = (
            page["daily_job"](day, customers, purchases.query(f"day < {day}")) for _ in "12"
        )
        assert plan.equals(again)
        is_best = plan["offer"] == plan["segment"].map(best)
        sold = plan[["id"]].assign(day=day + 2 * is_best)[rng.random(200) < 0.2 + 0.2 * is_best]
        purchases = pd.concat([purchases, sold])
        clock.advance(1)
    page["daily_job"](day, customers, purchases.query("day < 8"))
    for segment, offer in best.items():
        advice = page["open_bandit"]().recommend({"segment": segment}, probability=0.999)
        assert advice.action == {"offer": offer} and advice.lower < 0.4 < advice.upper
    assert is_best.mean() > 0.9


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
