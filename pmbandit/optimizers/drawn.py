"""f_θ for one draw and one context, as optimisers see it."""

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmbandit.errors import ModelError
from pmbandit.model.functions.reward import Reward
from pmbandit.rows.reader import to_frame

if TYPE_CHECKING:
    from pmbandit.optimizers.offer import Offer


class DrawnReward:
    """f_θ for one θ and one context: the `Objective` that optimisers are given."""

    __slots__ = ("_context", "_offer", "_reward", "_theta")

    def __init__(
        self, offer: "Offer", reward: Reward, theta: np.ndarray, context: np.ndarray
    ) -> None:
        self._offer, self._reward, self._theta, self._context = offer, reward, theta, context

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        encoded = self._offer.encode(columns)
        (scores,) = self._reward.function(self._theta, *self._arrays(encoded))
        if len(scores) and math.isnan(
            scores.item(scores.argmax())
        ):  # argmax stops at the first NaN.
            raise self._undefined(encoded, int(scores.argmax()))
        return scores

    def gradient(self, columns: Mapping[str, Any], /) -> dict[str, np.ndarray]:
        offer = self._offer
        encoded = offer.encode(columns)
        moving = tuple(c for c in offer.inputs if c in self._reward.read and not c.is_integer)
        found = {n: np.zeros_like(v) for n, v in encoded.items() if not offer.columns[n].is_integer}
        if moving:
            gradients = self._reward.gradient_function(moving)(self._theta, *self._arrays(encoded))
            for column, gradient in zip(moving, gradients, strict=True):
                if column.name in encoded:
                    found[column.name] = gradient
                for place, name in enumerate(column.part_names):
                    if name in encoded:
                        found[name] = gradient[:, place]
        return found

    @property
    def predictor(self) -> "DrawnReward":
        inner = self._reward.predictor(self._offer.inputs)
        if inner is self._reward:
            return self
        return DrawnReward(self._offer, inner, self._theta, self._context)

    def is_linear(self, names: Collection[str], /) -> bool:
        columns = [c for c in self._offer.inputs if {c.name, *c.part_names}.intersection(names)]
        return self._reward.is_linear(columns)

    def _arrays(self, encoded: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        arrays = []
        for column in self._reward.columns:
            array = encoded.get(column.name)
            if array is None:
                array = np.empty((len(next(iter(encoded.values()))), *column.shape))
                array[:] = self._context[column.span].reshape(column.shape)
                for place, name in enumerate(column.part_names):
                    if name in encoded:
                        array[:, place] = encoded[name]
            arrays.append(array)
        return arrays

    def _undefined(self, encoded: Mapping[str, np.ndarray], place: int) -> ModelError:
        offer, model = self._offer, self._offer.model
        rows = offer.fill(encoded, self._context)
        model.rows.check_indices(rows, "the actions, with this context")
        (row,) = to_frame(model.schema, rows[[place]]).to_dict("records")
        action = {name: value for name, value in row.items() if not np.all(pd.isna(value))}
        return ModelError(
            f"The reward is NaN at the action {action}, with θ = {model.layout.show(self._theta)}. "
            "Narrow the action set, or make the reward defined on all of it."
        )
