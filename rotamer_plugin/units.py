"""OpenMM's vectors as plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def nanometres(vectors: Any) -> NDArray[np.float64]:
    """Take a Quantity, a list of them, or numbers that are in nanometres already."""
    from openmm import unit

    scale = 1.0
    if unit.is_quantity(vectors):  # Its own conversion makes a deep copy of every vector.
        vectors, scale = vectors._value, vectors.unit.conversion_factor_to(unit.nanometer)
    if len(vectors) and unit.is_quantity(vectors[0]):
        vectors, scale = [vector.value_in_unit(unit.nanometer) for vector in vectors], 1.0
    return scale * np.array(vectors, float)
