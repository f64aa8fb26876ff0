"""Everything that decides whether a draw can be trusted, and what is said when it cannot."""
