"""Rows that must stay on one side of every split: one person's, one group's, and copies."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from riskline_models.numeric import Floats, Integers
from riskline_models.preparation.columns import is_filled

_COMMON_PATTERN = 10
_LARGEST_CHAIN = 0.1


def first_rows(series: pl.Series) -> Integers:
    """Point each row at the first with its value. A row without a value points at itself."""
    row = pl.col("row")
    table = pl.DataFrame({"key": series, "filled": is_filled(series)}).with_row_index("row")
    first = pl.when("filled").then(row.min().over("key")).otherwise(row)
    return table.select(first).to_series().to_numpy().astype(np.int64)


def hash_rows(values: Floats) -> pl.Series:
    return pl.from_numpy(values, orient="row").hash_rows()


def join(links: Sequence[Integers]) -> Integers | None:
    """Return a code for each set of linked rows, or None where every row stands alone."""
    links = [link for link in links if (link != np.arange(len(link))).any()]
    if not links:
        return None
    rows = len(links[0])
    edges = (np.tile(np.arange(rows), len(links)), np.concatenate(links))
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(rows, rows))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.int64)


def link_copies(values: Floats, y: Integers) -> Integers:
    """Point each row at its first copy, unless chance explains why the two are alike.

    Where a table has few distinct rows, holding every row of a pattern out together would test
    the model on kinds of people that it was never shown.
    """
    first = first_rows(hash_rows(values))
    rows = len(first)
    sizes = np.bincount(first, minlength=rows)
    repeated = np.flatnonzero(sizes > 1)
    if not repeated.size:
        return first
    log_expected = np.full(len(repeated), np.log(rows))
    for cells in values.T:
        distinct, counts = np.unique(cells, return_counts=True)
        log_expected += np.log(counts[np.searchsorted(distinct, cells[repeated])] / rows)
    events = np.bincount(first, weights=y, minlength=rows)[repeated]
    is_mixed = (events > 0) & (events < sizes[repeated])
    is_innocent = np.zeros(rows, bool)
    is_innocent[repeated] = (log_expected > 0) | (is_mixed & (sizes[repeated] > _COMMON_PATTERN))
    return np.where(is_innocent[first], np.arange(rows), first)


def join_with_copies(links: Sequence[Integers], copies: Integers) -> Integers | None:
    """Like `join`, unless look-alikes across groups would chain much of the table into one."""
    groups, joined = join(links), join([*links, copies])
    if groups is None or joined is None:
        return joined
    allowed = max(1.5 * np.bincount(groups).max(), _LARGEST_CHAIN * len(groups))
    return joined if np.bincount(joined).max() <= allowed else groups
