"""Finding and removing a record id in stored files. `run_apart` can take this elsewhere."""

from pathlib import Path

import polars as pl

from riskline.predictions.entries import MAX_RECORD_ID_LENGTH, record_spellings
from riskline_models.preparation.names import names_a_person, names_an_id
from riskline_models.spelling import name_key, read_number
from riskline_models.tables.options import OutputFormat
from riskline_models.tables.writing import write_chunks


def columns_holding(file: str, record_id: str, id_columns: list[str]) -> list[str]:
    """Look for a text anywhere, and for a number only in columns of ids: 42 is also an age."""
    scan, number = pl.scan_parquet(file, glob=False), read_number(record_id)
    keys, spellings, searches = set(map(name_key, id_columns)), record_spellings(record_id), {}
    for position, (name, kind) in enumerate(scan.collect_schema().items()):
        holds_ids = name_key(name) in keys or names_an_id(name) or names_a_person(name)
        if holds_ids or (kind == pl.String and number is None):
            searches[name] = _is_among(position, spellings)
    return [
        name
        for name, found in searches.items()
        if scan.select(found.any()).collect(engine="streaming").item()
    ]


def remove_from_result(file: str, format: OutputFormat, record_id: str, out: str) -> int:
    """Return how many rows have the id and, if any do, write the others to `out`."""
    spellings = record_spellings(record_id)
    if format == "csv":
        write_chunks([pl.DataFrame({"id": spellings})], Path(out), format)  # It escapes formulas.
        spellings += pl.read_csv(out, infer_schema=False, glob=False)["id"].to_list()
        scan = pl.scan_csv(file, infer_schema=False, glob=False)
    elif format == "parquet":
        scan = pl.scan_parquet(file, glob=False)
    else:
        scan = _read_sheets(Path(file))
    if scan.collect_schema().names()[:1] in ([], ["row"]):  # Ids come first, under any name.
        return 0
    is_theirs = _is_among(0, spellings)
    count: int = scan.select(is_theirs.sum()).collect(engine="streaming").item()
    if count:
        rest = scan.filter(~is_theirs)
        if format == "csv":
            rest.sink_csv(out)
        elif format == "parquet":
            rest.sink_parquet(out)
        else:
            write_chunks([rest.collect()], Path(out), format)
    return count


def _is_among(position: int, spellings: list[str]) -> pl.Expr:
    texts = pl.nth(position).cast(pl.String)
    is_cut_short = texts.str.head(MAX_RECORD_ID_LENGTH).is_in(spellings)
    return (texts.is_in(spellings) | is_cut_short).fill_null(False)


def _read_sheets(file: Path) -> pl.LazyFrame:
    import fastexcel

    book = fastexcel.read_excel(file)
    sheets = [book.load_sheet(name, schema_sample_rows=None) for name in book.sheet_names]
    frames = [sheet.to_polars() for sheet in sheets] or [pl.DataFrame()]
    return pl.concat(frames, how="vertical_relaxed").lazy()
