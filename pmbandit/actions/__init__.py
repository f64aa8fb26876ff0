"""What may be chosen: validated data, with no search."""

from pmbandit.actions.box import Box
from pmbandit.actions.coerce import as_action_set
from pmbandit.actions.finite import Finite
from pmbandit.actions.protocol import ActionSet, Choice

__all__ = ["ActionSet", "Box", "Choice", "Finite", "as_action_set"]
