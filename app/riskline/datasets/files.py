"""Work on a table's file that `run_apart` can take to another process."""

from pathlib import Path
from typing import Any

from riskline_models.preparation.columns import profile
from riskline_models.tables import ReadOptions
from riskline_models.tables.parquet import write_settled
from riskline_models.tables.reading import read_table


def convert(file: str, options: dict[str, Any], out: str, max_bytes: int) -> dict[str, Any]:
    """Write Parquet, and return what a dataset's row says of it."""
    table = read_table(file, ReadOptions(**options), max_bytes=max_bytes, for_any_model=True)
    write_settled(table.frame, table.percents, Path(out))
    columns = [
        column | ({"unit": "%"} if column["name"] in table.percents else {})
        for column in profile(table.frame)
    ]
    return {"rows": table.frame.height, "columns": columns, "notes": table.notes}
