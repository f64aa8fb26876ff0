"""All that decides which rows count and what may be chosen, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import Enum
from typing import Any, NamedTuple

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.log.counting import Counting
from pmbandit.log.deadline import read_deadlines
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.rules.agent import Agent, read_repeats, read_rule
from pmbandit.rules.safety.caution import as_caution
from pmbandit.rules.safety.constraints import quantity_bounded, read_constraints
from pmbandit.rules.safety.floor import by_action, read_floor
from pmbandit.samplers.drift.ages import Span, read_span


class _LeftOut(Enum):
    LEFT_OUT = "as stored"

    def __repr__(self) -> str:
        return f"<{self.value}>"


LEFT_OUT: Any = _LeftOut.LEFT_OUT
"""The default of an option that a log stores. None would not do: it says that there is none."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """The options of `Bandit` that have these names, checked as far as they can be alone."""

    reward: Any = None
    rule: Any = None
    deadline: Any = None
    window: Any = None
    half_life: Any = None
    constraints: Any = None
    caution: Any = None
    floor: Any = None
    propensities: Any = None
    fallback: Any = None

    def __post_init__(self) -> None:
        read_span(self.window, self.half_life)
        read_repeats(self.propensities, self.floor)
        vars(self).update(
            rule=read_rule(self.rule),
            deadline=read_deadlines(self.deadline),
            constraints=read_constraints(self.constraints),
            caution=as_caution(self.caution),
            floor=read_floor(self.floor),
        )

    @property
    def span(self) -> Span | None:
        return read_span(self.window, self.half_life)

    @property
    def repeats(self) -> int:
        """How many further runs of the rule estimate the propensities, if any are logged."""
        return read_repeats(self.propensities, self.floor)

    def tied_to(self, usual: EncodedActions | None) -> "Settings":
        """Make what goes by a place among the usual actions follow that action into any set."""
        fallback = usual.fixed(self.fallback, "fallback=") if usual else self.fallback
        return replace(self, floor=by_action(self.floor, usual), fallback=fallback)


NAMES = tuple(field.name for field in fields(Settings))


class Setup(NamedTuple):
    """Settings put to work on a model."""

    settings: Settings
    agent: Agent
    counting: Counting
    stored: Mapping[str, Any] | None = None
    """The log's record of them, if it has one."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        model: CompiledModel,
        usual: EncodedActions | None,
        optimizer: Optimizer | None,
        horizon: int | None = None,
    ) -> "Setup":
        agent = Agent(
            settings.rule,
            optimizer,
            constraints=settings.constraints,
            caution=settings.caution,
            floor=settings.floor,
            repeats=settings.repeats,
            fallback=settings.fallback,
            horizon=horizon,
        )
        counting = Counting(model, settings.deadline, settings.span)
        quantities = {"The reward": model.reward}
        quantities |= {f"The constraint {c}": quantity_bounded(model, c) for c in agent.constraints}
        for column in (hazard.steps.column for hazard in counting.hazards):
            for name in (name for name, each in quantities.items() if column in each.read):
                raise DataError(
                    f"{name} reads {column.name!r}, the number of a step, which an action does not "
                    "have. Name a Deterministic that does not read it, such as the chance of an "
                    "outcome by the deadline."
                )
        if usual is not None:
            agent.check(usual)
        return cls(settings, agent, counting)
