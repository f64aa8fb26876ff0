"""Random numbers inside kernels.

Passing a NumPy Generator into Numba costs as much as several gradients, so each call takes one
64-bit seed from it and expands that with SplitMix64 (Steele, Lea and Flood, 2014). A stream is
an array of one uint64, which holds the generator's state.
"""

import math

import numpy as np

from pmbandit.kernel import inner


@inner()
def uniform(stream: np.ndarray) -> float:
    """Draw from the open interval (0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return (float(bits >> np.uint64(12)) + 0.5) * 2.0**-52


@inner(error_model="numpy")
def fill_normal(stream: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with standard normal draws, by Marsaglia's polar method."""
    filled = 0
    while filled < len(out):
        first, second = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        radius = first * first + second * second
        if radius < 1:
            scale = math.sqrt(-2 * math.log(radius) / radius)
            out[filled] = first * scale
            if filled + 1 < len(out):
                out[filled + 1] = second * scale
            filled += 2


@inner()
def accepts(stream: np.ndarray, log_ratio: float) -> bool:
    """Make a Metropolis decision. A NaN ratio rejects."""
    return math.log(uniform(stream)) < log_ratio


@inner(error_model="numpy")
def student_stretch(stream: np.ndarray, freedom: int) -> float:
    """Draw what turns a normal vector into a Student-t one."""
    squares = 0.0
    for _ in range(freedom // 2):
        squares -= 2 * math.log(uniform(stream))
    if freedom % 2:
        squares -= 2 * math.log(uniform(stream)) * math.cos(2 * math.pi * uniform(stream)) ** 2
    return math.sqrt(freedom / squares)
