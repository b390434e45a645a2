"""Trees whose nodes cut a weighted sum of columns: projection forests and boosted trees alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from riskline_models.numeric import Floats, kernel
from riskline_models.scorers.base import Scorer

Indices = NDArray[np.uint32]
Singles = NDArray[np.float32]

# A unanimous forest is not certain.
_LEAST_SHARE = 1e-4
LARGEST_INPUT = 1e30
_LANES = 32
_BLOCK_ROWS = 256
# Sweeping does eight rows at a stroke but visits every node, so it suits many rows and small trees.
_SWEEP_NODES_A_ROW, _SWEEP_NODES, _SWEEP_ROWS = 12, 400, 8
_UNROLLED = 4


def padded_terms(terms: int) -> int:
    """Return the width of `Forest.columns` that holds this many terms."""
    return 1 if terms <= 1 else max(terms, _UNROLLED)


@dataclass(frozen=True)
class Forest(Scorer, kind="forest"):
    """The nodes of all trees, each before its children.

    A row goes to `children[node]`, or to the node after that one where the sum of
    `weights[node] * row[columns[node]]` is above `cuts[node]`. A leaf has child 0.
    Rows are rounded to single precision, as they are for fitting.
    """

    roots: Indices
    children: Indices
    columns: Indices
    weights: Singles
    cuts: Singles
    values: Singles
    """For each leaf, a value for every class but the first."""
    boosted: bool = False
    """Values are log-odds to add up, and not class shares to average."""

    def totals(self, X: Floats, as_log_odds: bool = False) -> Floats:
        """Add up the values of the leaves that each row reaches."""
        return _total(
            X,
            self.roots,
            self.children,
            self.columns,
            self.weights,
            self.cuts,
            self.values,
            as_log_odds,
        )

    def log_odds(self, X: Floats) -> Floats:
        return self.totals(X, not self.boosted)[:, 0]

    def probabilities(self, X: Floats) -> Floats:
        if self.values.shape[1] == 1:
            return super().probabilities(X)
        shares = self.totals(X) / len(self.roots)
        shares = np.column_stack([np.maximum(1.0 - shares.sum(axis=1), 0.0), shares])
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def validate(self, width: int) -> None:
        self.require_array("children", np.uint32, None)
        nodes = len(self.children)
        self.require_array("roots", np.uint32, None, below=nodes)
        self.require_array("columns", np.uint32, nodes, None, below=width)
        terms = self.columns.shape[1]
        self.require_array("weights", np.float32, nodes, padded_terms(terms))
        self.require(terms == padded_terms(terms), "columns")
        self.require_array("cuts", np.float32, nodes)
        self.require_array("values", np.float32, nodes, None)
        self.require(self.values.shape[1] and len(self.roots), "trees")
        self.require((self.roots[1:] > self.roots[:-1]).all(), "roots")
        self.require(isinstance(self.boosted, bool), "boosted")
        forward = (self.children > np.arange(nodes)) & (self.children < nodes - 1)
        self.require((forward | (self.children == 0)).all(), "children")


def join_forests(forests: list[Forest]) -> Forest:
    """Put the trees of several forests into one."""
    starts = np.cumsum([0, *(len(forest.cuts) for forest in forests[:-1])], dtype=np.uint32)
    placed = list(zip(forests, starts, strict=True))
    return Forest(
        roots=np.concatenate([forest.roots + start for forest, start in placed]),
        children=np.concatenate(
            [forest.children + start * (forest.children > 0) for forest, start in placed]
        ),
        columns=np.concatenate([forest.columns for forest in forests]),
        weights=np.concatenate([forest.weights for forest in forests]),
        cuts=np.concatenate([forest.cuts for forest in forests]),
        values=np.concatenate([forest.values for forest in forests]),
        boosted=forests[0].boosted,
    )


@kernel
def _total(
    X: Floats,
    roots: Indices,
    children: Indices,
    columns: Indices,
    weights: Singles,
    cuts: Singles,
    values: Singles,
    as_log_odds: bool,
) -> Floats:
    """Both ways to a leaf do the same arithmetic in the same order, so they agree exactly."""
    totals = np.zeros((len(X), values.shape[1]))
    tree_nodes = len(cuts) // len(roots)
    small = columns.shape[1] <= _UNROLLED and tree_nodes <= _SWEEP_NODES
    sweep_rows = min(max(tree_nodes // _SWEEP_NODES_A_ROW, _SWEEP_ROWS), _LANES)
    block_rows = _BLOCK_ROWS if small else _LANES
    # Spare columns keep the rows of `block` from sharing cache sets.
    block = np.empty((X.shape[1], min(len(X), block_rows) + 8), np.float32)
    state = np.empty((2, _BLOCK_ROWS), np.uint32)
    node_of, row_of = state[0], state[1]
    for first in range(0, len(X), block_rows):
        rows, sums = min(len(X) - first, block_rows), totals[first:]
        for row in range(rows):
            for column in range(X.shape[1]):
                block[column, row] = min(max(X[first + row, column], -LARGEST_INPUT), LARGEST_INPUT)
        sweeping = small and rows >= sweep_rows
        together = 1 if sweeping else _LANES // rows
        for lane in range(together * rows):
            row_of[lane] = lane % rows
        for tree in range(0, len(roots), together):
            trees = min(together, len(roots) - tree)
            for offset in range(trees):
                root = roots[tree + offset]
                for row in range(rows):
                    node_of[np.uint64(offset * rows + row)] = root
            if sweeping:
                end = roots[tree + 1] if tree + 1 < len(roots) else len(cuts)
                _sweep(block, rows, node_of, roots[tree], end, children, columns, weights, cuts)
            else:
                _walk(block, trees * rows, node_of, row_of, children, columns, weights, cuts)
            for output in range(values.shape[1]):
                for lane in range(trees * rows):
                    sums[row_of[lane], output] += values[node_of[lane], output]
    if as_log_odds:
        for row in range(len(X)):
            share = min(max(totals[row, 0] / len(roots), _LEAST_SHARE), 1.0 - _LEAST_SHARE)
            totals[row, 0] = np.log(share / (1.0 - share))
    return totals


@kernel
def _sweep(
    block: Singles,
    rows: int,
    node_of: Indices,
    start: int,
    end: int,
    children: Indices,
    columns: Indices,
    weights: Singles,
    cuts: Singles,
) -> None:
    """Test all rows at each node of one tree, in SIMD, and move the rows that are there.

    Moving by addition matters: an assignment compiles to a masked store, three times as slow.
    """
    for node in range(np.uint32(start), np.uint32(end)):
        here, low, cut = np.uint32(node), children[node], cuts[node]
        if low == 0:
            continue
        step, stay = np.uint32(low - here), np.uint32(0)
        a, wa = columns[node, 0], weights[node, 0]
        if columns.shape[1] == 1:
            for row in range(rows):
                arrived, above = node_of[row] == here, wa * block[a, row] > cut
                node_of[row] += (step if arrived else stay) + np.uint32(arrived & above)
            continue
        b, c, d = columns[node, 1], columns[node, 2], columns[node, 3]
        wb, wc, wd = weights[node, 1], weights[node, 2], weights[node, 3]
        for row in range(rows):
            total = wa * block[a, row] + wb * block[b, row]
            total += wc * block[c, row] + wd * block[d, row]
            arrived, above = node_of[row] == here, total > cut
            node_of[row] += (step if arrived else stay) + np.uint32(arrived & above)


@kernel
def _walk(
    block: Singles,
    lanes: int,
    node_of: Indices,
    row_of: Indices,
    children: Indices,
    columns: Indices,
    weights: Singles,
    cuts: Singles,
) -> None:
    """Advance several walks a level at a time, so that their memory reads overlap."""
    terms = columns.shape[1]
    moving = True
    while moving:
        moving = False
        for lane in range(lanes):
            node, row = node_of[lane], row_of[lane]
            total = weights[node, 0] * block[columns[node, 0], row]
            if terms > 1:
                total += weights[node, 1] * block[columns[node, 1], row]
                total += (
                    weights[node, 2] * block[columns[node, 2], row]
                    + weights[node, 3] * block[columns[node, 3], row]
                )
                if terms > _UNROLLED:
                    for term in range(_UNROLLED, terms):
                        total += weights[node, term] * block[columns[node, term], row]
            low = children[node]
            node = max(node, np.uint32(low + np.uint32((total > cuts[node]) & (low != 0))))
            node_of[lane] = node
            moving |= children[node] != 0
