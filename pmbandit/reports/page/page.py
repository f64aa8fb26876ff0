"""Render findings as HTML. The template escapes every value, so users' labels stay text."""

import html
import warnings
from dataclasses import dataclass
from importlib.resources import files

from pmbandit.errors import SamplerWarning
from pmbandit.reports.page.findings import Findings
from pmbandit.reports.page.fit import fit_by_outcome
from pmbandit.reports.page.health import health, terms
from pmbandit.reports.page.timelines import allocation, belief, slices
from pmbandit.reports.verdict.judge import Judge
from pmbandit.wording import FILTERS


@dataclass(frozen=True, repr=False)
class Page:
    """What `Bandit.report` returns."""

    html: str

    def __repr__(self) -> str:
        return f"<a report of {len(self.html):,} characters>"

    def _repr_html_(self) -> str:
        # A frame keeps its styles apart from the notebook's.
        options = 'title="report" sandbox style="width: 100%; height: 85vh; border: 0"'
        return f'<iframe {options} srcdoc="{html.escape(self.html)}"></iframe>'


def page_of(judge: Judge, title: str) -> Page:
    import jinja2

    found, check = Findings(judge), judge.evidence.check
    with warnings.catch_warnings(action="ignore", category=SamplerWarning):  # Of past beliefs.
        past = belief(found)
    notes = health(found)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= FILTERS
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    text = template.render(
        title=title,
        found=found,
        judge=judge,
        contest=found.contest,
        verdict=found.verdict(),
        terms=terms(found),
        lifts=found.lifts(),
        segments=found.segments(),
        check=check,
        fit=fit_by_outcome(check),
        allocation=allocation(found),
        belief=past,
        slices=slices(found),
        guardrails=found.guardrails(),
        health=notes,
        problems=[text for is_sound, text in notes if not is_sound],
    )
    return Page(text)
