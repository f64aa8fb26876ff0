"""Render findings as HTML. The template escapes every value, so users' labels stay text."""

import html
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

from pmbandit.errors import ConstraintWarning, DataWarning, SamplerWarning, warn
from pmbandit.reports.page import wording
from pmbandit.reports.page.findings import Findings, Sources
from pmbandit.reports.page.health import health
from pmbandit.reports.page.timelines import allocation, belief, slices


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


def page_of(sources: Callable[[], Sources], title: str) -> Page:
    import jinja2

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = Findings(sources())
        verdict, guardrails, segments = found.verdict(), found.guardrails(), found.segments()
        shares, curves = allocation(found), slices(found)
        with warnings.catch_warnings(action="ignore", category=SamplerWarning):  # Of past beliefs.
            past = belief(found)
    ours = {
        str(w.message): w.category for w in caught if w.category in (DataWarning, SamplerWarning)
    }
    for message, category in ours.items():
        warn(message, category)
    for other in (
        w for w in caught if w.category not in (DataWarning, SamplerWarning, ConstraintWarning)
    ):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)

    checks = health(found, ours)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= wording.FILTERS
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    text = template.render(
        title=title,
        found=found,
        verdict=verdict,
        lifts=found.lifts(),
        segments=segments,
        allocation=shares,
        belief=past,
        slices=curves,
        guardrails=guardrails,
        health=checks,
        problems=[text for is_sound, text in checks if not is_sound],
    )
    return Page(text)
