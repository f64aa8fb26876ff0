"""Make a model that was written for `pm.sample` hold its rows in columns."""
