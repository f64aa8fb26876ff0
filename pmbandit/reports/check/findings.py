"""What a check finds, and the result that users read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pmbandit.notebook import card, frame, paragraph

FALSE_ALARM = 0.01
"""The chance, at most, that a right model fails a check, over all of its tests together."""

SHARES = {
    "prior": 0.17,
    "level": 0.02,
    "spread": 0.05,
    "tails": 0.06,
    "skew": 0.02,
    "zeros": 0.02,
    "action": 0.06,
    "context": 0.06,
    "interaction": 0.04,
    "uneven spread": 0.02,
    "trend": 0.3,
    "period": 0.08,
    "cycle": 0.04,
    "changed action": 0.04,
    "unsteady": 0.02,
}
"""How that chance is shared among the tests."""

MEAN_TESTS = ("action", "context", "interaction")
TIME_TESTS = ("trend", "period", "cycle", "changed action", "unsteady")


@dataclass(frozen=True, eq=False)
class Profile:
    """Observed values beside the model's, along one axis: what a chart of a test shows."""

    across: str
    quantity: str
    labels: Sequence[str]
    observed: np.ndarray
    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    """With `lower`, a range that holds about 99% of what the model would give."""

    @property
    def is_outside(self) -> np.ndarray:
        return (self.observed < self.lower) | (self.observed > self.upper)


@dataclass(frozen=True, eq=False)
class Finding:
    """The result of one test on one outcome or one variable, at the place where it is worst."""

    test: str
    subject: str
    """The name of that outcome or variable."""
    p_value: float
    where: str
    observed: float
    expected: float
    symptom: str
    """A sentence that says where, and what was observed against what was expected."""
    remedy: str
    profile: Profile
    is_visible: bool = True
    """Whether `observed` and `expected` show the fault. A test may react to another's cause."""

    @property
    def is_fault(self) -> bool:
        return bool(self.p_value < FALSE_ALARM)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The result of `Bandit.check`. Print it to read the faults and their remedies.

    Attributes
    ----------
    row_count
        The number of rows that were tested.
    untested
        Sentences on what could not be tested in this model, or in these rows.
    """

    row_count: int
    untested: tuple[str, ...]
    findings: tuple[Finding, ...] = field(repr=False)
    trends: Mapping[str, float] = field(repr=False)
    """For each outcome, the Normal deviate of its rise over time beyond what the model expects."""

    @property
    def passed(self) -> bool:
        """Whether no test found a fault. That does not prove the model right."""
        return not self.failures

    @property
    def faults(self) -> tuple[str, ...]:
        """For each fault: where it is, what was observed and expected, and how to mend it."""
        return tuple(f"{each.symptom} {each.remedy}" for each in self.failures)

    @property
    def table(self) -> pd.DataFrame:
        """A line for each test. Its p-value allows for all the others, and fails below 0.01."""
        names = ("test", "subject", "where", "observed", "expected", "p_value")
        lines = [
            [
                *(getattr(each, name) for name in names),
                not each.is_fault,
                each.remedy if each.is_fault else "",
            ]
            for each in self.findings
        ]
        return pd.DataFrame(lines, columns=[*names, "passed", "remedy"])

    @cached_property
    def failures(self) -> tuple[Finding, ...]:
        """The faults, likely causes first, with only the best account of an outcome's changes."""
        failed = [each for each in self.findings if each.is_fault]
        failed = [each for each in failed if each.is_visible] or failed
        accounts: dict[str, Finding] = {}
        for each in sorted(failed, key=lambda each: (each.test == "unsteady", each.p_value)):
            if each.test in TIME_TESTS:
                accounts.setdefault(each.subject, each)
        kept = [each for each in failed if each.test not in TIME_TESTS] + [*accounts.values()]

        def rank(finding: Finding) -> tuple[bool, bool, float]:
            """A wrong prior or a wrong mean also upsets the tests of an outcome's shape."""
            is_of_mean = finding.test in (*MEAN_TESTS, *TIME_TESTS) and finding.test != "unsteady"
            return finding.test != "prior", not is_of_mean, finding.p_value

        return tuple(sorted(kept, key=rank))

    @property
    def _headline(self) -> str:
        if not self.row_count:
            return "There are no rows to check the model against yet."
        if self.passed:
            return f"Check passed: {self.row_count:,} rows show no fault in the model."
        return f"Check FAILED: the model does not fit its {self.row_count:,} rows."

    def __repr__(self) -> str:
        faults = [f"- {fault}" for fault in self.faults]
        untested = [f"Not tested: {text}" for text in self.untested if self.row_count]
        return "\n".join([self._headline, *faults, *untested])

    def _repr_html_(self) -> str:
        if not self.row_count:
            return card(self._headline)
        if self.passed:
            by_subject = self.table.groupby("subject", sort=False)["p_value"]
            table = pd.DataFrame({"tests": by_subject.size(), "least p-value": by_subject.min()})
            table = table.reset_index()
        else:
            faults = [(each.symptom, each.remedy) for each in self.failures]
            table = pd.DataFrame(faults, columns=["fault", "remedy"])
        untested = (paragraph(f"Not tested: {text}") for text in self.untested)
        return card(self._headline, frame(table, index=False), *untested)
