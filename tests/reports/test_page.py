import html
import re
import shutil
import warnings

import numpy as np
import pytest

import pmbandit as pb
from tests.log import helpers
from tests.log.helpers import arms
from tests.models import beta_arms, counts, linear, slopes
from tests.reports.shops import CUSTOMERS, shop

HOSTILE = ("<script>document.title='ran'</script>", '"><img src="a.png">{{7*7}}', "宽" * 90)


def section(page, name):
    found = re.search(rf'<section id="{name}".*?</section>', page.html, re.DOTALL)
    return found and " ".join(html.unescape(re.sub(r"<[^>]*>", "", found[0])).split())


def played(bandit, rates, rounds=200):
    rng = np.random.default_rng(1)
    for _ in range(4):
        made = bandit.ask_batch(rounds // 4)
        bandit.tell_batch(made, rng.binomial(1, np.array(rates)[[each.index for each in made]]))
    return bandit


@pytest.mark.parametrize(
    ("history", "verdict"),
    [
        ([], "Too early to say"),
        (counts(A=(5, 5), B=(7, 4), C=(1, 9)), "Keep running. “B” leads so far."),
        (counts(A=(20, 80), B=(45, 55), C=(5, 95)), "Use “B”."),
        (counts(A=(80, 20), B=(40, 60), C=(5, 95)), "Keep “A”."),
    ],
)
def test_it_leads_with_what_to_do(history, verdict):
    assert section(arms(None, history).report(), "verdict").startswith(verdict)


def test_its_lift_is_the_closed_forms():
    page = arms(None, counts(A=(200, 800), B=(300, 700), C=(5, 95))).report()
    found = re.search(r"lift is \+(\d+)% \(\+(\d+)% to \+(\d+)%\)", section(page, "verdict"))
    rng = np.random.default_rng(1)
    ratios = rng.beta(301, 701, 10**5) / rng.beta(201, 801, 10**5)
    expected = 100 * np.quantile(ratios - 1, [0.5, 0.05, 0.95])
    assert [*map(int, found.groups())] == pytest.approx(expected, abs=2.5)


def test_segments_get_their_own_actions():
    page = shop().report(contexts=CUSTOMERS)
    assert "For new, “coupon”. For loyal, “control”." in section(page, "verdict")
    assert "S 50%" in section(shop().report(contexts=CUSTOMERS, by="region"), "segments")


def test_it_says_when_nothing_is_safe():
    page = shop(constraints=pb.Constraint("rate", upper=0.1, probability=0.9)).report()
    assert section(page, "verdict").startswith("No action is known to keep the guardrails.")
    assert "rate ≤ 0.1" in section(page, "guardrails")


def test_biased_reporting_reaches_the_verdict():
    bandit = arms()
    with warnings.catch_warnings(action="ignore", category=pb.DataWarning):
        bandit.tell_batch(bandit.ask_batch(200)[::5], [1] * 40)
        page = bandit.report()
    assert "may be wrong" in section(page, "verdict") and "Deadline" in section(page, "health")


def boxed():
    limit = pb.Constraint("harm", upper=2, probability=0.9)
    bandit = pb.Bandit(slopes(), pb.Box(x=(0, 5)), reward="gain", constraints=limit, random_seed=1)
    bandit.tell_batch(bandit.ask_batch({"z": [0.3, 0.6] * 3}), [1.9] * 6)
    return bandit


OTHERS = {
    "box": boxed,
    "unplayed box": lambda: pb.Bandit(linear(), pb.Box(x=(-np.ones(10), 1))),
    "slates": lambda: pb.Bandit(beta_arms(), pb.TopK({"arm": [*"ABC"]}, 2), counts(A=(1, 1))),
    "many vectors": lambda: pb.Bandit(
        linear(), {"x": np.eye(10)}, {"x": np.eye(10), "y": range(10)}
    ),
    "one action": lambda: pb.Bandit(beta_arms(), ["A"], counts(A=(1, 1))),
    "drift": lambda: played(arms(half_life=50), [0.2, 0.3, 0.6]),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_experiments_get_a_whole_page(kind):
    page = OTHERS[kind]().report()
    assert section(page, "lift") and section(page, "health")
    assert not re.search(r"\b(nan|inf|None)\b", page.html.partition("<body>")[2])


def test_looking_changes_no_decision():
    looked, other = (played(arms(), [0.2, 0.3, 0.6]) for _ in range(2))
    looked.report(), looked.compare("A")
    assert looked.ask().value == other.ask().value


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("kind", ["labels", "box"])
def test_a_browser_shows_it_whole_without_a_network_or_a_script(browser, tmp_path, width, kind):
    bandit = boxed() if kind == "box" else played(arms(labels=HOSTILE), [0.2, 0.7, 0.3])
    bandit.report(path := tmp_path / "report.html", title=HOSTILE[0])
    tab, requests = browser.new_page(viewport={"width": width, "height": 700}, offline=True), []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(path.as_uri())
    assert requests == [path.as_uri()] and tab.title() == HOSTILE[0]
    assert tab.locator("script, img").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.locator("#verdict h2").bounding_box()["y"] < 200
    assert tab.locator("#belief svg").first.bounding_box()["width"] > 250
    assert kind == "box" or all(label in tab.inner_text("#lift") for label in HOSTILE)


@pytest.mark.slow
def test_a_notebook_shows_it_in_a_frame_of_its_own(browser):
    tab = browser.new_page(offline=True)
    tab.set_content(
        f"<h2>Notebook</h2>{played(arms(labels=HOSTILE), [0.2, 0.7, 0.3]).report()._repr_html_()}"
    )
    assert HOSTILE[1] in tab.frame_locator("iframe").locator("#verdict").inner_text()
    assert tab.locator("h2").count() == 1


def test_an_action_that_is_still_tried_keeps_the_experiment_running():
    model = beta_arms()
    limit = pb.Constraint(model["p"][model["arm"]], upper=0.45, probability="drawn")
    page = arms(None, counts(A=(1, 59)), constraints=limit).report()
    assert section(page, "verdict").startswith("Keep running.")


def test_each_context_of_a_continuous_set_gets_what_recommend_gives():
    bandit, contexts = boxed(), {"z": np.linspace(0.1, 0.8, 8).round(1)}
    text = section(bandit.report(contexts=contexts), "segments")
    shown = {float(z): float(x) for z, x in re.findall(r"z (\S+) \d+% x (\S+)", text)}
    expected = {z: bandit.recommend({"z": z}).action["x"] for z in contexts["z"]}
    assert shown == pytest.approx(expected, abs=0.04)


@pytest.mark.filterwarnings("ignore::pmbandit.ConstraintWarning", "ignore::pmbandit.ModelWarning")
@pytest.mark.parametrize(
    ("fallback", "words"), [("safest", "the likeliest to meet them is taken"), ("B", "B” is taken")]
)
def test_the_page_names_the_fallback_and_counts_its_uses(fallback, words):
    limit = pb.Constraint("rate", upper=0.001, probability="drawn")
    history = {"arm": [*"ABC"] * 4, "sold": [1] * 12}
    options = {"constraints": limit, "fallback": fallback, "random_seed": 1}
    bandit = pb.Bandit(helpers.shop(), helpers.ARMS, history, **options)
    bandit.ask_batch(7)
    html = bandit.report().html
    assert words in html and "In 7 decisions no action met the guardrails" in html
    assert "tried about as often as this may hold" in html
