"""The regularised horseshoe."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from pmbandit.errors import ModelError
from pmbandit.priors import arguments


def horseshoe(
    name: str,
    *,
    global_scale: Any,
    slab_scale: Any = 2.0,
    slab_df: float = 4.0,
    shape: int | tuple[int, ...] | None = None,
    dims: str | tuple[str, ...] | None = None,
) -> pt.TensorVariable:
    """Add coefficients, most of which are near zero, to the current model.

    Parameters
    ----------
    name
        The name of the Deterministic. The free variables are ``{name}_raw``, ``{name}_local``,
        ``{name}_global`` and ``{name}_slab``.
    global_scale
        The typical size of a negligible coefficient: a number or a scalar variable. If k of p
        coefficients are expected to matter, and n rows of standardised predictors will be seen
        with noise σ, take k / (p - k) · σ / √n.
    slab_scale, slab_df
        The coefficients that escape shrinkage are Student-t with this scale and these degrees of
        freedom.
    shape, dims
        As for any PyMC variable. One of them is required.

    Returns
    -------
    TensorVariable
        The coefficients.

    Notes
    -----
    This is Piironen and Vehtari's regularised horseshoe. A coefficient is normal with precision
    1 / (τλ)² + 1 / c², where λ is HalfCauchy(1), τ is HalfCauchy(`global_scale`) and c² is
    inverse-gamma. Every level is non-centred, so the free variables are independent a priori.
    """
    global_scale = arguments.scale(name, "global_scale", global_scale)
    slab_scale = arguments.scale(name, "slab_scale", slab_scale)
    slab_df = arguments.positive(name, "slab_df", slab_df)
    if shape is None and dims is None:
        raise ModelError(f"{name!r}: pass shape= or dims= to say how many coefficients there are.")

    raw = pm.Normal(f"{name}_raw", shape=shape, dims=dims)
    local = pm.HalfCauchy(f"{name}_local", 1, shape=shape, dims=dims)
    overall = global_scale * pm.HalfCauchy(f"{name}_global", 1)
    slab_variance = slab_scale**2 * pm.InverseGamma(f"{name}_slab", slab_df / 2, slab_df / 2)
    spread = overall * local
    return pm.Deterministic(name, raw * spread / pt.sqrt(1 + spread**2 / slab_variance), dims=dims)
