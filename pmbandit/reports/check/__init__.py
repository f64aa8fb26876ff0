"""Tests of a model against its own data."""
