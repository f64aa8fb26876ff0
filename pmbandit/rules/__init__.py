"""How posterior draws become a choice."""
