"""Tools for PyTensor graphs, which know nothing of bandits."""
