"""Growing one tree."""

from typing import NamedTuple

import numpy as np

from riskline_models.methods.ppforest.projection import (
    factorise,
    fit_scatter,
    fit_svm,
    group_classes,
    normalise,
    project,
    solve,
)
from riskline_models.numeric import Floats, Integers, kernel, vector_kernel
from riskline_models.scorers.forest import Forest, Indices, Singles, padded_terms

_BINS = 64
_BINNED_DEVIATIONS = 3.0
# A large node finds its split on this many of its rows.
_SEARCH_ROWS = 1500
_TERMS = 4
_COMBINATIONS = 4


class Rules(NamedTuple):
    column_share: float
    """0 draws from 1 to 4 columns."""
    projections: int
    shrinkage: float
    svm: bool
    entropy: bool
    by_class: bool
    """Whole classes go down each side, and the cuts are left for `cuts.place_cuts`."""
    leaf_size: int
    depth: int
    smoothing: float
    """A node's class shares count its parent's as this many rows."""


class Tree(NamedTuple):
    forest: Forest
    spans: Integers
    """For each node, the start and end of its rows in `order`."""
    order: Indices
    gains: Floats
    """For each column, its standardised coefficients in absolute value, weighted by gain."""


def grow_tree(
    columns: Singles, y: Integers, weights: Floats, classes: int, rules: Rules, seed: int
) -> Tree:
    """Grow on a sample: `columns` has a row for each column, and `weights` count the draws."""
    width, rows = columns.shape
    terms = max(round(rules.column_share * width), 1) if rules.column_share else _TERMS
    terms = min(terms, width)
    capacity = 2 * (classes if rules.by_class else rows // rules.leaf_size + 1)
    children = np.zeros(capacity, np.uint32)
    sources = np.zeros((capacity, padded_terms(terms)), np.uint32)
    directions = np.zeros(sources.shape, np.float32)
    cuts = np.zeros(capacity, np.float32)
    shares = np.zeros((capacity, classes))
    spans = np.zeros((capacity, 3), np.int64)
    order, gains = np.arange(rows, dtype=np.uint32), np.zeros(width)
    outputs = children, sources, directions, cuts, shares, spans, order, gains
    nodes = _grow(columns, y, weights, rules, terms, seed, *outputs)
    forest = Forest(
        roots=np.zeros(1, np.uint32),
        children=children[:nodes].copy(),
        columns=sources[:nodes].copy(),
        weights=directions[:nodes].copy(),
        cuts=cuts[:nodes].copy(),
        values=(shares[:nodes, 1:] * (children[:nodes, None] == 0)).astype(np.float32),
    )
    return Tree(forest, spans[:nodes, :2], order, gains)


@kernel
def _grow(
    columns: Singles,
    y: Integers,
    weights: Floats,
    rules: Rules,
    terms: int,
    seed: int,
    children: Indices,
    sources: Indices,
    directions: Singles,
    cuts: Singles,
    shares: Floats,
    spans: Integers,
    order: Indices,
    gains: Floats,
) -> int:
    np.random.seed(seed)  # Numba keeps one generator for each thread.
    width, classes = len(columns), shares.shape[1]
    room = len(y) if rules.by_class else min(len(y), max(_SEARCH_ROWS, 8 * rules.leaf_size))
    Z, projected, sample_weights = np.empty((terms, room)), np.empty(room), np.empty(room)
    sample, waiting = np.empty(room, np.uint32), np.empty(len(y), np.uint32)
    labels, sides = np.empty(room, np.int64), np.empty(room, np.int64)
    class_means, side_means = np.empty((classes, terms + 1)), np.empty((2, terms + 1))
    scatter, histogram = np.empty((terms, terms)), np.empty((_BINS, 3))
    direction, centres, spreads = np.empty(terms), np.empty(terms), np.empty(terms)
    strengths, places = np.empty(terms), np.empty(len(y))
    pool, side_of, best_side_of = np.arange(width), np.arange(classes), np.arange(classes)
    counts = np.empty(classes)
    spans[0, 1], nodes = len(y), 1
    for node in range(len(children)):
        if node == nodes:
            break
        start, end, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        for label in range(classes):
            counts[label] = 0.0
        for position in range(start, end):
            row = order[np.uint64(position)]
            counts[np.uint64(y[row])] += weights[row]
        size, present = 0.0, 0
        for label in range(classes):
            size += counts[label]
            present += counts[label] > 0
        prior = rules.smoothing if node else 0.0
        for label in range(classes):  # Until now the node has held its parent's shares.
            shares[node, label] = (counts[label] + prior * shares[node, label]) / (size + prior)
        if present < 2:
            continue
        if not rules.by_class and (end - start < 2 * rules.leaf_size or depth == rules.depth):
            continue

        n = min(end - start, room)
        stride = (end - start) / n
        offset = np.random.random() * (stride - 1)
        for position in range(n):
            row = order[np.uint64(start + offset + position * stride)]
            sample[position], labels[position] = row, y[row]
            sample_weights[position] = weights[row]
        best_gain, best_k = 0.0, 0
        for attempt in range(rules.projections):
            k, leader = terms if rules.column_share else 1, -1
            if not rules.column_share and attempt >= rules.projections - _COMBINATIONS:
                # Single columns come first; the best of them then takes on partners.
                k = min(terms, 2 + int(np.random.random() * (_TERMS - 1)))
                leader = sources[node, 0] if best_k else -1
            k = _draw_columns(columns, sample, n, k, leader, pool, Z, centres, spreads)
            if k == 0:
                break
            if classes > 2:
                fit_scatter(Z, k, n, labels, sample_weights, class_means, scatter)
                factorise(scatter, k, rules.shrinkage)
                group_classes(class_means, scatter, k, side_of)
                for position in range(n):
                    sides[position] = side_of[labels[position]]
            else:
                sides = labels
            fit_scatter(Z, k, n, sides, sample_weights, side_means, scatter)
            if side_means[0, -1] == 0 or side_means[1, -1] == 0:
                continue
            for a in range(k):
                direction[a] = side_means[1, a] - side_means[0, a] + 1e-12
            factorise(scatter, k, rules.shrinkage)
            solve(scatter, k, direction)
            if rules.svm:
                fit_svm(Z, k, n, sides, sample_weights, direction)
            normalise(direction, k)
            if rules.by_class:
                gain, cut = _separation(side_means, scatter, k, direction), 0.0
            else:
                project(Z, k, n, direction, projected)
                gain, cut = _best_cut(projected, n, sides, sample_weights, rules, histogram)
            if gain > best_gain:
                best_gain, best_k = gain, k
                for a in range(terms):
                    sources[node, a] = pool[a] if a < k else 0
                    directions[node, a] = direction[a] if a < k else 0.0
                for a in range(k):
                    strengths[a] = abs(direction[a]) * spreads[a]
                    cut += direction[a] * centres[a]
                cuts[node] = cut
                for label in range(classes):
                    best_side_of[label] = side_of[label]
        if best_k == 0:
            continue

        for position in range(end - start):
            row = order[np.uint64(start + position)]
            places[position] = best_side_of[y[row]] - 0.5 if rules.by_class else -cuts[node]
        for a in range(0 if rules.by_class else best_k):
            source, weight = sources[node, a], np.float64(directions[node, a])
            for position in range(end - start):
                places[position] += weight * columns[source, order[np.uint64(start + position)]]
        middle = _partition(order, start, end, places, waiting)
        if min(middle - start, end - middle) < (1 if rules.by_class else rules.leaf_size):
            continue
        normalise(strengths, best_k)
        for a in range(best_k):
            gains[sources[node, a]] += strengths[a] * (
                1 / present if rules.by_class else best_gain * stride
            )
        children[node] = nodes
        for child in range(nodes, nodes + 2):
            spans[child, 0] = start if child == nodes else middle
            spans[child, 1] = middle if child == nodes else end
            spans[child, 2] = depth + 1
            for label in range(classes):
                shares[child, label] = shares[node, label]
        nodes += 2
    return nodes


@vector_kernel
def _draw_columns(
    columns: Singles,
    sample: Indices,
    n: int,
    wanted: int,
    leader: int,
    pool: Integers,
    Z: Floats,
    centres: Floats,
    spreads: Floats,
) -> int:
    """Move random columns that vary to the front of `pool`, and their centred values into `Z`."""
    k, left = 0, len(pool)
    while k < min(wanted, left):
        drawn = k + int(np.random.random() * (left - k))
        if k == 0 and leader >= 0:
            for position in range(left):
                if pool[position] == leader:
                    drawn = position
        pool[k], pool[drawn] = pool[drawn], pool[k]
        source, into = np.uint64(pool[k]), np.uint64(k)
        first = np.float64(columns[source, sample[0]])
        total = squares = 0.0
        for position in range(n):
            Z[into, position] = columns[source, sample[position]] - first
        for position in range(n):
            total += Z[into, position]
            squares += Z[into, position] * Z[into, position]
        if squares < 1e-12:
            left -= 1
            pool[k], pool[left] = pool[left], pool[k]
            continue
        mean = total / n
        for position in range(n):
            Z[into, position] -= mean
        centres[k], spreads[k] = first + mean, np.sqrt(squares / n - mean * mean)
        k += 1
    return k


@kernel
def _separation(means: Floats, factor: Floats, k: int, direction: Floats) -> float:
    """Return the squared gap between two groups over their scatter, along a direction."""
    gap = within = 0.0
    for a in range(k):
        gap += (means[1, a] - means[0, a]) * direction[a]
        along = 0.0
        for b in range(a, k):
            along += factor[b, a] * direction[b]
        within += along * along
    return gap * gap / within


@vector_kernel
def _best_cut(
    projected: Floats, n: int, sides: Integers, weights: Floats, rules: Rules, histogram: Floats
) -> tuple[float, float]:
    """Return the best gain among evenly spaced cuts of centred values, and its cut."""
    squares = 0.0
    for row in range(n):
        squares += projected[row] * projected[row]
    if squares < 1e-12:
        return 0.0, 0.0
    bins = min(_BINS, 8 + n // 2)
    step = 2 * _BINNED_DEVIATIONS * np.sqrt(squares / n) / bins
    # A random start varies the cuts among trees, and keeps them off the values of real rows.
    low = step * (np.random.random() - 0.5 - bins / 2)
    for slot in range(bins):
        histogram[slot, 0] = histogram[slot, 1] = histogram[slot, 2] = 0.0
    scale, size, events = 1 / step, 0.0, 0.0
    for row in range(n):
        at = np.uint32(min(max((projected[row] - low) * scale, 0.0), bins - 1.0))
        histogram[at, 0] += 1.0
        histogram[at, 1] += weights[row]
        histogram[at, 2] += weights[row] * sides[row]
    for slot in range(bins):
        size += histogram[slot, 1]
        events += histogram[slot, 2]
    best, best_slot = 0.0, 0
    rows_below = below = events_below = 0.0
    for slot in range(bins - 1):
        rows_below += histogram[slot, 0]
        below += histogram[slot, 1]
        events_below += histogram[slot, 2]
        if rows_below < rules.leaf_size:
            continue
        if n - rows_below < rules.leaf_size:
            break
        if rules.entropy:
            gain = _entropy(events, size) - _entropy(events_below, below)
            gain -= _entropy(events - events_below, size - below)
        else:
            excess = events_below * size - events * below
            gain = excess * excess / (size * below * (size - below))
        if gain > best:
            best, best_slot = gain, slot
    following = best_slot + 1
    while following < bins - 1 and histogram[following, 0] == 0:
        following += 1
    return best, low + step * (best_slot + 1 + following) / 2


@kernel
def _entropy(events: float, size: float) -> float:
    if events <= 0 or events >= size:
        return 0.0
    return float(-events * np.log(events / size) - (size - events) * np.log(1 - events / size))


@kernel
def _partition(order: Indices, start: int, end: int, places: Floats, waiting: Indices) -> int:
    """Move the rows whose place is above 0 to the end, keeping their order."""
    low, high = np.uint64(start), np.uint64(0)
    for position in range(end - start):
        row = order[np.uint64(start + position)]
        order[low] = waiting[high] = row
        low += np.uint64(places[position] <= 0)
        high += np.uint64(not places[position] <= 0)
    for position in range(high):
        order[low + np.uint64(position)] = waiting[position]
    return end - np.int64(high)  # type: ignore[return-value]
