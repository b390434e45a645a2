"""One level's scaling, expansion and PCA, and their collapse into a quadratic form."""

from collections.abc import Iterator

import numpy as np

from riskline_models.methods.cascade_sgd.sgd import Singles
from riskline_models.numeric import Floats, Integers

# A chunk of the expansion stays in the processor's cache.
_CHUNK_CELLS = 1 << 20
_LEAST_CHUNK_ROWS = 512


class Polynomial:
    """The terms of `(z - centre) * factor`: each column, each product of two paired ones, and 1.

    Inputs are transposed, of shape (columns, rows).
    """

    def __init__(self, centre: Floats, factor: Floats, paired: Integers) -> None:
        self.centre, self.factor, self.paired = centre, factor, paired
        self.size = len(centre) + len(paired) * (len(paired) + 1) // 2 + 1

    def principal_axes(
        self, inputs: Singles, counts: Integers, share: float
    ) -> tuple[Floats, Floats]:
        """Return the map from terms to components and then 1, and the variance kept up to each.

        `counts`, which ascend, are how many times each row was drawn.
        """
        products = np.zeros((self.size, self.size))
        for count in range(1, counts[-1] + 1):
            start, end = np.searchsorted(counts, [count, count + 1])
            for _, terms in self._expand(inputs[:, start:end]):
                products += count * (terms @ terms.T)
        products /= counts.sum()
        means = products[-1, :-1]
        variances, axes = np.linalg.eigh(products[:-1, :-1] - np.outer(means, means))
        variances = np.maximum(variances[::-1], 1e-30)
        kept = np.cumsum(variances) / variances.sum()
        count = component_count(kept, share)
        basis = np.zeros((self.size, count + 1))
        basis[:-1, :-1] = axes[:, ::-1][:, :count]
        basis[-1] = [*(-means @ basis[:-1, :-1]), 1]
        return basis, kept[:count]

    def project(self, inputs: Singles, basis: Floats | None) -> Singles:
        """Return shape (rows, components), or the terms themselves without a basis."""
        axes = None if basis is None else basis.astype(np.float32)
        result = np.empty(
            (inputs.shape[1], self.size if axes is None else axes.shape[1]), np.float32
        )
        for rows, terms in self._expand(inputs):
            if axes is None:
                result[rows] = terms.T
            else:
                np.matmul(terms.T, axes, out=result[rows])
        return result

    def collapse(self, weights: Floats) -> tuple[Floats, Floats, float]:
        """Return A (upper triangular), b and c, of unscaled columns, for these weights of terms."""
        width, paired = len(self.centre), self.paired
        quadratic = np.zeros((len(paired), len(paired)))
        quadratic[np.triu_indices(len(paired))] = weights[width:-1]
        quadratic *= np.outer(self.factor[paired], self.factor[paired])
        linear, centre = weights[:width] * self.factor, self.centre[paired]
        constant = weights[-1] - linear @ self.centre + centre @ quadratic @ centre
        linear[paired] -= (quadratic + quadratic.T) @ centre
        return quadratic, linear, float(constant)

    def _expand(self, inputs: Singles) -> Iterator[tuple[slice, Singles]]:
        width, count = inputs.shape
        step = max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // self.size)
        centre = self.centre.astype(np.float32)[:, None]
        factor = self.factor.astype(np.float32)[:, None]
        buffer = np.ones((self.size, min(step, count)), dtype=np.float32)
        for start in range(0, count, step):
            rows = slice(start, min(start + step, count))
            terms = buffer[:, : rows.stop - start]
            np.multiply(inputs[:, rows] - centre, factor, out=terms[:width])
            paired, end = terms[self.paired], width
            for index, column in enumerate(paired):
                begin, end = end, end + len(paired) - index
                np.multiply(column, paired[index:], out=terms[begin:end])
            yield rows, terms


def component_count(kept: Floats, share: float) -> int:
    return min(int(np.searchsorted(kept, share, side="right")) + 1, len(kept))
