"""Regressions of the kinds in the PyMC, pymc-extras and Bambi galleries, on synthetic data.

Each holds its data as such models do: in plain arrays, with shapes fixed to their length.
"""

from tests.gallery import plain, refused
from tests.gallery.example import GALLERY, REFUSED, Example

__all__ = ["GALLERY", "REFUSED", "Example", "plain", "refused"]
