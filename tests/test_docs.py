"""The Python blocks of the README and of each page of the manual run, in order."""

import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import pmbandit as pb

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


def run_blocks(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python"), "a block is indented, or is not closed"
    with warnings.catch_warnings(action="error", category=pb.SamplerWarning):
        for block in blocks:
            # The blank lines make a traceback give the page's own line numbers.
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(source, page, "exec"), namespace)


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    run_blocks(page)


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
