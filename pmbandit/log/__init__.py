"""What was decided and what was seen: events, their effect, and the stores that keep them."""
