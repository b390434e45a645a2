"""Matrix products in which each record has a SIMD lane to itself.

Blocks have shape (columns, records). Every record's sums are taken in one order, so unlike BLAS
this gives a record the same result in any batch.
"""

from riskline_models.numeric import Floats, kernel

BLOCK = 128


@kernel
def load_block(block: Floats, X: Floats, start: int) -> int:
    """Fill the first columns of `block` with rows of `X`; return how many rows there were."""
    records = min(len(X) - start, block.shape[1])
    for column in range(X.shape[1]):
        for record in range(records):
            block[column, record] = X[start + record, column]
    return records


@kernel
def multiply(out: Floats, weights: Floats, block: Floats, records: int) -> None:
    """Set `out` to `weights @ block`, for the first `records` lanes."""
    outputs, inputs = weights.shape
    out[:outputs] = 0.0
    # Two outputs and four inputs at a time, so that arithmetic outweighs loads and stores.
    pairs, fours = outputs - outputs % 2, inputs - inputs % 4
    for j in range(0, pairs, 2):
        for k in range(0, fours, 4):
            a0, a1, a2, a3 = weights[j, k], weights[j, k + 1], weights[j, k + 2], weights[j, k + 3]
            i = j + 1
            b0, b1, b2, b3 = weights[i, k], weights[i, k + 1], weights[i, k + 2], weights[i, k + 3]
            for r in range(records):
                x0, x1, x2, x3 = block[k, r], block[k + 1, r], block[k + 2, r], block[k + 3, r]
                out[j, r] += (a0 * x0 + a1 * x1) + (a2 * x2 + a3 * x3)
                out[i, r] += (b0 * x0 + b1 * x1) + (b2 * x2 + b3 * x3)
    for j in range(outputs):
        for k in range(fours if j < pairs else 0, inputs):
            weight = weights[j, k]
            for r in range(records):
                out[j, r] += weight * block[k, r]
