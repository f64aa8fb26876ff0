"""A metric, held as a square root of the covariance, which is HMC's inverse mass matrix.

A whitened vector z stands for the offset `z @ covariance_root`.

Up to some number of parameters a root is a square matrix. Beyond, it stretches z along a few
orthonormal directions and then scales each coordinate. Its first row holds the scales, and each
further row a direction followed by its stretch.
"""

from typing import NamedTuple

import numpy as np

from pmbandit.samplers.settings import METRICS


class LowRank(NamedTuple):
    scales: np.ndarray
    directions: np.ndarray
    stretches: np.ndarray


def is_dense(covariance_root: np.ndarray) -> bool:
    return covariance_root.shape[0] == covariance_root.shape[1]


def diagonal(scales: np.ndarray) -> np.ndarray:
    return np.diag(scales) if len(scales) <= METRICS.largest_dense else np.append(scales, 1.0)[None]


def low_rank(scales: np.ndarray, directions: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Return the root that keeps those of `directions` whose stretch matters."""
    strengths = np.abs(np.log(stretches))
    kept = np.argsort(-strengths)[: min(METRICS.most_directions, len(scales) - 1)]
    kept = kept[strengths[kept] > np.log(METRICS.least_stretch)]
    return np.vstack([np.append(scales, 1.0), np.column_stack([directions[kept], stretches[kept]])])


def parts(covariance_root: np.ndarray) -> LowRank:
    """Take a low-rank root apart."""
    return LowRank(covariance_root[0, :-1], covariance_root[1:, :-1], covariance_root[1:, -1])


def stretched(vectors: np.ndarray, directions: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    return vectors + (vectors @ directions.T * (stretches - 1)) @ directions


def scaled(covariance_root: np.ndarray, factor: float) -> np.ndarray:
    if is_dense(covariance_root):
        return covariance_root * factor
    return np.vstack([covariance_root[0] * factor, covariance_root[1:]])


def offsets(covariance_root: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    if is_dense(covariance_root):
        return whitened @ covariance_root
    scales, directions, stretches = parts(covariance_root)
    return stretched(whitened, directions, stretches) * scales


def whiten(covariance_root: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if is_dense(covariance_root):
        return offsets @ np.linalg.inv(covariance_root)
    scales, directions, stretches = parts(covariance_root)
    return stretched(offsets / scales, directions, 1 / stretches)


def whitened_gradients(covariance_root: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return gradients with respect to the whitened coordinates."""
    if is_dense(covariance_root):
        return gradients @ covariance_root.T
    scales, directions, stretches = parts(covariance_root)
    return stretched(gradients * scales, directions, stretches)


def marginal_scales(covariance_root: np.ndarray) -> np.ndarray:
    if is_dense(covariance_root):
        return np.sqrt((covariance_root**2).sum(axis=0))
    scales, directions, stretches = parts(covariance_root)
    rest = np.maximum(1 - (directions**2).sum(axis=0), 0)
    return scales * np.sqrt(rest + stretches**2 @ directions**2)


def log_volume(covariance_root: np.ndarray) -> float:
    if is_dense(covariance_root):
        return float(np.linalg.slogdet(covariance_root)[1])
    scales, _, stretches = parts(covariance_root)
    return float(np.log(scales).sum() + np.log(stretches).sum())
