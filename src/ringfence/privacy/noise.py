"""Discrete Gaussian noise from OpenDP, which the operating system seeds."""

import math

import numpy as np

# A discrete Gaussian of variance σ² + r² is a continuous one of variance σ², randomly rounded, to
# within exp(−2π²r²) (Peikert, "An Efficient and Parallel Gaussian Sampler for Lattices"). Paying
# this r² lets the accounting use the continuous Gaussian's exact curve.
_ROUNDING_VARIANCE = 16


def discrete_gaussian(size: int, deviation: float) -> np.ndarray:
    """`size` independent int64 draws."""
    # Imported here, because it takes a second and only private training needs it.
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import l2_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    # Rounded up, as the sampler works in exact fractions and is quicker with whole numbers.
    scale = float(math.ceil(math.sqrt(deviation**2 + _ROUNDING_VARIANCE)))
    add_noise = make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="i64"), scale)
    return np.array(add_noise(np.zeros(size, np.int64)), np.int64)
