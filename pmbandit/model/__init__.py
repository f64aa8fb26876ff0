"""A PyMC graph in; checked and compiled functions out."""

from pmbandit.model.cache import compile_model
from pmbandit.model.compiled import CompiledModel

__all__ = ["CompiledModel", "compile_model"]
