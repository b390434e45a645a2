"""Rows that must stay on one side of every split: one person's, one group's, and copies."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from riskline_models.numeric import Floats, Integers
from riskline_models.preparation.columns import is_filled

_FEW_VALUES = 30
_COMMON_PATTERN = 10
_LARGEST_CHAIN = 0.2


def first_rows(series: pl.Series) -> Integers:
    """Point each row at the first with its value. A row without a value points at itself."""
    row = pl.col("row")
    table = pl.DataFrame({"key": series, "filled": is_filled(series)}).with_row_index("row")
    first = pl.when("filled").then(row.min().over("key")).otherwise(row)
    return table.select(first).to_series().to_numpy().astype(np.int64)


def hash_rows(values: Floats) -> pl.Series:
    return pl.from_numpy(values, orient="row").hash_rows()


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
        sharing = counts[np.searchsorted(distinct, cells[repeated])]
        # A measurement is not made common by its own copies.
        own = sizes[repeated] - 0.5 if len(distinct) > _FEW_VALUES else 0
        log_expected += np.log((sharing - own) / rows)
    events = np.bincount(first, weights=y, minlength=rows)[repeated]
    is_mixed = (events > 0) & (events < sizes[repeated])
    is_innocent = np.zeros(rows, bool)
    is_innocent[repeated] = (log_expected > 0) | (is_mixed & (sizes[repeated] > _COMMON_PATTERN))
    return np.where(is_innocent[first], np.arange(rows), first)


def join(groups: Integers | None, link: Integers) -> Integers | None:
    """Merge the groups of linked rows. None stands for every row being a group of its own."""
    rows = np.arange(len(link))
    if (link == rows).all():
        return groups
    codes = rows if groups is None else groups
    size = int(codes.max()) + 1
    graph = coo_array((np.ones(len(link), bool), (codes, codes[link])), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1][codes], dtype=np.int64)


def join_unless_chained(groups: Integers | None, link: Integers) -> Integers | None:
    """Like `join`, unless the link would chain much of the table into one group.

    Look-alikes across hospitals would, and so would the id of an agent whom customers share.
    """
    joined = join(groups, link)
    largest = 1 if groups is None else np.bincount(groups).max()
    allowed = max(1.5 * largest, _LARGEST_CHAIN * len(link))
    return joined if joined is None or np.bincount(joined).max() <= allowed else groups
