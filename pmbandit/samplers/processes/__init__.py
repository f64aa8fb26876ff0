"""The sampler for a model with Gaussian processes: MCMC, and then a whole function of each."""
