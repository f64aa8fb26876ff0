"""Numba kernels, compiled once for all models and cached on disk.

A kernel is handed a `Target`, which has the addresses of a model's C function and of a `Table`.
It adapts nothing but the step size that it returns.

Inner functions allocate nothing, and `_nrt=False` spares them the counting of references. Kernels
that run every round fill an array that they are given, since returning one calls back into Python.

A change to any file of this folder renews the cache of them all. A kernel elsewhere must call only
those of its own file or of this folder.
"""
