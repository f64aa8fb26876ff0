"""What a flagged draw says: the cause, and a remedy."""

_REPARAMETRISE = (
    "Reparametrise the model: put columns on one scale, tighten vague priors, and remove "
    "parameters that the rows cannot tell apart."
)
_RESCALE = "Bring columns and outcomes to a scale near 1, or give an initval that fits the rows."
_ONE_MODE = (
    "Constrain the model so that it has fewer modes, for example by ordering a mixture's "
    "components, fixing a sign or narrowing a prior."
)

DISAGREEMENT = (
    "Independent chains did not come to agree, so the posterior has separate modes or a ridge that "
    f"they cannot travel, and draws may come from only a part of it. {_ONE_MODE} {_REPARAMETRISE}"
)
UNFINISHED_SEARCH = (
    "The posterior has more separate modes than the search could map, so draws may miss some. "
    f"{_ONE_MODE}"
)
SLOW_MIXING = (
    "The sampler moves too slowly over this posterior to forget its last draw, so draws are "
    f"correlated. {_REPARAMETRISE}"
)
DIVERGENCES = (
    "NUTS diverged even with its smallest steps, so draws may miss a narrow part of the posterior. "
    f"{_REPARAMETRISE}"
)
STRANDED = (
    "The chains ended far below the posterior's peak, or where its log density is mere round-off, "
    f"so draws may be far from it. {_RESCALE}"
)
COLLAPSE = f"The sampler could not adapt: the scales that it met are too far apart. {_RESCALE}"
PYMC_DIVERGED = (
    "pm.sample diverged, so draws may miss a narrow part of the posterior. Reparametrise the "
    "model, raise Refit's target_accept, or use sampler='auto'."
)
LOST_PARTICLES = (
    "The particles of pm.sample_smc disagree with an independent chain, so they have lost a mode "
    "or have not moved enough. Raise Refit's particles, or use sampler='auto'."
)
TOO_SMOOTH = (
    "The Gaussian process varies too quickly to be drawn over so large a set, so draws lack over a "
    "fifth of their variance, and explore too little. Give a table of up to 2,048 actions, where "
    "draws are exact, or narrow the set, or rule out the shortest lengthscales."
)
