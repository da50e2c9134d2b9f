"""Orthonormal Legendre multiwavelets, which stand in for the paper's Eqs. 12 and 13."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre


@cache
def legendre_filters(order: int) -> tuple[np.ndarray, np.ndarray]:
    """(low, high), each [order, 2 x order], which act on an even frame's channels followed by an odd one's.

    Stacked, they are an orthogonal matrix. Row m of `high` is orthogonal to all polynomials of degree
    below order + m, and correlates positively with the next, which fixes its sign (Alpert's choice).
    """
    nodes, weights = legendre.leggauss(2 * order)
    nodes, weights = (nodes + 1) / 2, weights / 2

    def scaling(x: np.ndarray, count: int) -> np.ndarray:
        return legendre.legvander(2 * x - 1, count - 1) * np.sqrt(2 * np.arange(count) + 1)

    weighted = weights[:, None] * scaling(nodes, order) / np.sqrt(2)
    # Polynomials up to degree 2 order - 1, projected on the scaling functions of the two half intervals.
    projections = np.hstack([scaling((nodes + half) / 2, 2 * order).T @ weighted for half in (0, 1)])
    basis, triangle = np.linalg.qr(projections.T)
    rows = (basis * np.sign(np.diag(triangle))).T
    rows[np.abs(rows) < 1e-12] = 0
    return rows[:order], rows[order:]


def upsampling_matrix(steps_in: int, steps_out: int) -> np.ndarray:
    """Linear interpolation as [in, out], with samples at the centres of their intervals."""
    positions = (np.arange(steps_out) + 0.5) * steps_in / steps_out - 0.5
    return np.stack([np.interp(positions, np.arange(steps_in), row) for row in np.eye(steps_in)])
