"""Thompson sampling for any PyMC model."""
