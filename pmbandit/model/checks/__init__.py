"""What can be proved of a model from its form, or else is tried on made-up rows."""
