"""Gaussian processes on a model's columns, as `pm.gp.Latent` and `pm.gp.Marginal` write them.

PyMC gives such a process a value at each row, and none elsewhere. `rewriting` makes it a function
of any row, Σ weight · k(row, anchor), whose anchors and weights are part of θ. Rules, reports and
checks then see an ordinary model. Only the sampler differs: it draws the hyperparameters from
`joint`, and then a whole function given those.
"""
