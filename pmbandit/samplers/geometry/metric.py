"""A metric, held as a root of the covariance: whitened z stands for the offset z @ root.

Up to `LARGEST_DENSE` parameters a root is a square matrix. Beyond, it stretches z along a few
orthonormal directions and then scales each coordinate. Its first row holds the scales, and each
further row a direction followed by its stretch.
"""

import numpy as np

LARGEST_DENSE = 128
"""A dense metric costs the square of this at every step, and the cube at every fit."""
_MOST_DIRECTIONS = 512
LEAST_STRETCH = 1.6
"""A direction is kept if it is this many times wider or narrower than the scales make it."""


def is_dense(root: np.ndarray) -> bool:
    return root.shape[0] == root.shape[1]


def diagonal(scales: np.ndarray) -> np.ndarray:
    return np.diag(scales) if len(scales) <= LARGEST_DENSE else np.append(scales, 1.0)[None]


def low_rank(scales: np.ndarray, directions: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Return the root that keeps those of `directions` whose stretch matters."""
    strengths = np.abs(np.log(stretches))
    kept = np.argsort(-strengths)[: min(_MOST_DIRECTIONS, len(scales) - 1)]
    kept = kept[strengths[kept] > np.log(LEAST_STRETCH)]
    return np.vstack([np.append(scales, 1.0), np.column_stack([directions[kept], stretches[kept]])])


def parts(root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a low-rank root's scales, directions and stretches."""
    return root[0, :-1], root[1:, :-1], root[1:, -1]


def stretched(vectors: np.ndarray, directions: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    return vectors + (vectors @ directions.T * (stretches - 1)) @ directions


def scaled(root: np.ndarray, factor: float) -> np.ndarray:
    return root * factor if is_dense(root) else np.vstack([root[0] * factor, root[1:]])


def offsets(root: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    if is_dense(root):
        return whitened @ root
    scales, directions, stretches = parts(root)
    return stretched(whitened, directions, stretches) * scales


def whiten(root: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if is_dense(root):
        return offsets @ np.linalg.inv(root)
    scales, directions, stretches = parts(root)
    return stretched(offsets / scales, directions, 1 / stretches)


def forces(root: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return gradients with respect to the whitened coordinates."""
    if is_dense(root):
        return gradients @ root.T
    scales, directions, stretches = parts(root)
    return stretched(gradients * scales, directions, stretches)


def marginal_scales(root: np.ndarray) -> np.ndarray:
    if is_dense(root):
        return np.sqrt((root**2).sum(axis=0))
    scales, directions, stretches = parts(root)
    rest = np.maximum(1 - (directions**2).sum(axis=0), 0)
    return scales * np.sqrt(rest + stretches**2 @ directions**2)


def log_volume(root: np.ndarray) -> float:
    if is_dense(root):
        return float(np.linalg.slogdet(root)[1])
    scales, _, stretches = parts(root)
    return float(np.log(scales).sum() + np.log(stretches).sum())
