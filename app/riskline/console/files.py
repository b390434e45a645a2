"""Work on stored tables, which `run_apart` can take to another process."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from riskline_models.recipe import Recipe

_REFUSALS_SHOWN = 10
_BLOCK_BYTES = 4 << 20
_ORDER = ("probability", "place")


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
    top, bands, place = pl.DataFrame(), Counter[str](), 0
    refused: list[dict[str, Any]] = []
    for piece in _pieces(Path(file), format):
        first = piece.columns[0]  # Row numbers, or ids under the name that the file gave them.
        rows = piece if first == "row" else piece.rename({first: "id"})
        rows = rows.cast({"probability": pl.Float64}).with_row_index("place", place)
        place += rows.height
        scored = rows.drop_nulls("probability")
        bands.update(dict(scored["band"].value_counts().iter_rows()))
        top = top.vstack(scored).top_k(count, by=_ORDER, reverse=[False, True])
        top = pl.DataFrame(top.rows(), top.schema, orient="row")  # Lets go of the pieces' texts.
        refused += rows.drop_nulls("error").head(_REFUSALS_SHOWN - len(refused)).to_dicts()
    ranked = top.sort(_ORDER, descending=[True, False]).to_dicts() if place else []
    return {"top": ranked, "bands": dict(bands), "refused": refused}


def _pieces(file: Path, format: str) -> Iterator[pl.DataFrame]:
    if format == "parquet":
        yield from pl.scan_parquet(file, glob=False).collect_batches()
        return
    with file.open("rb") as content:  # polars' own scan reads hundreds of megabytes ahead.
        header = content.readline()
        while block := content.read(_BLOCK_BYTES) + content.readline():
            parts, quotes = [header, block], block.count(b'"')
            while quotes % 2 and (line := content.readline()):  # The block ended inside a cell.
                parts.append(line)
                quotes += line.count(b'"')
            yield pl.read_csv(b"".join(parts), infer_schema=False)
