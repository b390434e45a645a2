"""Storing uploaded tables as Parquet under their hash, and reading them back.

polars is imported where it is used: an API process that only scores never loads it.
"""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from riskline.audit.service import audit
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import lock, new_id
from riskline.datasets.apart import read_upload
from riskline.datasets.tables import Dataset
from riskline.errors import NotFoundError
from riskline_models.tables import ReadOptions

if TYPE_CHECKING:
    import polars as pl

_READ_OPTIONS = set(ReadOptions.model_fields)


def add_dataset(
    context: Context, caller: Caller, file: Path, options: ReadOptions, name: str | None = None
) -> Dataset:
    from riskline.datasets.files import convert

    with context.scratch() as scratch:
        out, given = scratch / "table", options.model_dump(include=_READ_OPTIONS)
        facts = read_upload(context, convert, file, given, str(out))
        return _register(context, caller, out, Dataset(name=name, **facts))


def _register(context: Context, caller: Caller, table: Path, dataset: Dataset) -> Dataset:
    dataset.models = None if caller.models is None else sorted(caller.models)
    dataset.id, dataset.created_by = new_id(), caller.name
    with table.open("rb") as content:
        dataset.file = f"datasets/{hashlib.file_digest(content, 'sha256').hexdigest()}.parquet"
        content.seek(0)
        context.storage.put(dataset.file, content)
    with context.database.write() as session:
        lock(session, dataset.file)
        next(context.storage.chunks(dataset.file))  # Deleting a twin may just have taken it.
        session.add(dataset)
        audit(session, caller.name, "dataset.uploaded", dataset=dataset.id, rows=dataset.rows)
    return dataset


def _is_visible(dataset: Dataset, caller: Caller) -> bool:
    """A limited key sees only what was uploaded for none but its own models."""
    return caller.models is None or (
        bool(dataset.models) and caller.models >= set(dataset.models or ())
    )


def get_dataset(session: Session, caller: Caller, dataset_id: str) -> Dataset:
    dataset = session.get(Dataset, dataset_id)
    if dataset is None or not _is_visible(dataset, caller):
        raise NotFoundError("There is no such dataset.")
    return dataset


def visible_datasets(session: Session, caller: Caller) -> list[Dataset]:
    newest_first = session.scalars(select(Dataset).order_by(Dataset.created_at.desc()))
    return [dataset for dataset in newest_first if _is_visible(dataset, caller)]


def load_frame(
    context: Context, dataset: Dataset, columns: list[str] | None = None
) -> "pl.DataFrame":
    import polars as pl

    with (
        context.scratch() as scratch,
        context.storage.path(dataset.file, scratch).open("rb") as file,
    ):
        return pl.read_parquet(file, columns=columns)
