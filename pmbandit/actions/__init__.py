"""What may be chosen: sets that check, list, search and store themselves."""

from pmbandit.actions.base import ActionSet, Choice, as_choice, best_value, maximize
from pmbandit.actions.box import Box
from pmbandit.actions.coerce import as_action_set
from pmbandit.actions.ellipsoid import Ellipsoid
from pmbandit.actions.finite import Finite
from pmbandit.actions.paths import Paths
from pmbandit.actions.plain import from_plain, to_plain
from pmbandit.actions.polytope import Polytope
from pmbandit.actions.product import Product
from pmbandit.actions.rankings import Rankings
from pmbandit.actions.simplex import Simplex
from pmbandit.actions.slates import TopK

__all__ = [
    "ActionSet",
    "Box",
    "Choice",
    "Ellipsoid",
    "Finite",
    "Paths",
    "Polytope",
    "Product",
    "Rankings",
    "Simplex",
    "TopK",
    "as_action_set",
    "as_choice",
    "best_value",
    "from_plain",
    "maximize",
    "to_plain",
]
