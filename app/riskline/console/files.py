"""Work on stored tables, which `run_apart` can take to another process."""

from pathlib import Path
from typing import Any

import polars as pl

from riskline_models.recipe import Recipe

_REFUSALS_SHOWN = 10


def preview_training(file: str, recipe: dict[str, Any]) -> dict[str, Any]:
    """Take the first step of training, which decides the rows and columns."""
    from riskline_models.preparation.cases import prepare

    with Path(file).open("rb") as content:
        cases = prepare(pl.read_parquet(content), Recipe.model_validate(recipe))
    return {
        "rows": len(cases.y),
        "events": int(cases.y.sum()),
        "fields": cases.schema.names,
        "id_column": cases.schema.id_column,
        "excluded": cases.excluded,
        "warnings": cases.warnings,
    }


def rank_result(file: str, format: str, count: int) -> dict[str, Any]:
    """Stream over a scored file for its highest risks, its bands and its first refusals."""
    if format == "csv":
        scan = pl.scan_csv(file, infer_schema=False, glob=False)
    else:
        scan = pl.scan_parquet(file, glob=False)
    scan = scan.with_columns(pl.col("probability").cast(pl.Float64)).with_row_index("place")
    scored = scan.filter(pl.col("probability").is_not_null())
    order = ["probability", "place"]
    top = scored.top_k(count, by=order, reverse=[False, True]).sort(order, descending=[True, False])
    bands = scored.group_by("band").len()
    refused = scan.filter(pl.col("error").is_not_null()).head(_REFUSALS_SHOWN)
    return {
        "top": top.collect(engine="streaming").to_dicts(),
        "bands": dict(bands.collect(engine="streaming").iter_rows()),
        "refused": refused.collect(engine="streaming").to_dicts(),
    }
