from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import pmbandit as pb

GALLERY, REFUSED = {}, {}


@dataclass
class Example:
    """`table(rng, rows)` makes data, and `build(data)` the model that its author would write."""

    table: Callable
    build: Callable
    actions: tuple
    """The columns that an action fills."""
    reward: str | None = None

    @cached_property
    def data(self):
        return self.table(np.random.default_rng(0), 60)

    @cached_property
    def original(self):
        return self.build(self.data)

    @cached_property
    def model(self):
        return pb.with_columns(self.original, self.data)


def example(table, *actions, reward=None):
    def register(build):
        GALLERY[build.__name__] = Example(table, build, actions, reward)
        return build

    return register


def refusal(message, recipe):
    """`recipe(data)` follows the refusal's advice, and returns a model with its table."""

    def register(build):
        REFUSED[build.__name__] = build, message, recipe
        return build

    return register
