"""Numba kernels, compiled once for all models and cached on disk.

A kernel is handed a `Density`, which has the addresses of a model's C function and of a `Table`.
`sweep.py` makes transitions out of the moves that a `Kernel` lists. Each move is compiled by
itself, when a posterior first needs it.

Moves and inner functions allocate nothing, which spares them Numba's counting of references.

A change to any file of this folder renews the cache of them all. A kernel elsewhere must call only
those of its own file or of this folder.
"""
