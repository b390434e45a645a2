"""Erasing a person, by record id."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from riskline.audit.service import audit, record_mark
from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.database import new_id
from riskline.datasets.apart import SMALL_BYTES, run_apart
from riskline.datasets.tables import Dataset
from riskline.errors import ConflictError, InvalidError, UnavailableError
from riskline.features import Hook
from riskline.jobs.tables import UNFINISHED, Job
from riskline.predictions.entries import Entry, record_key, record_spellings
from riskline.predictions.indexing import hold_log, index_all
from riskline.predictions.rewriting import rewrite_inbox
from riskline.predictions.tables import Prediction
from riskline.privacy.purging import clear_remnants
from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import get_model

erasing: Hook[[Context, Session, str | None, str]] = Hook()
"""A model (None for all) and a record id, spelt by `record_key`.

Fired in the transaction that deletes the person's predictions, while they are still there.
"""


class Holder(BaseModel):
    id: str
    name: str | None
    columns: list[str]


class Erasure(BaseModel):
    record: str = Field(description="The keyed hash that stands for the id in the audit trail.")
    predictions: int
    results: list[str] = Field(description="The batch jobs whose results lost rows.")
    datasets: list[Holder] = Field(description="These still hold the id; delete them yourself.")
    unfinished_jobs: list[str] = Field(description="These may bring it back; erase again after.")


def erase(
    context: Context,
    caller: Caller,
    given_id: str | int,
    model: str | None,
    *,
    all_models: bool = False,
) -> Erasure:
    """Every step can be repeated, so a call that broke off is simply made again."""
    if (record_id := record_key(given_id)) is None:
        raise InvalidError("The id is blank.")
    if model is None and not all_models and record_id.isdecimal():
        _require_one_model(context, record_id)
    with context.database.read() as session:
        named = select(ModelRow.name)
        models = [get_model(session, model).name] if model else session.scalars(named).all()
        jobs = select(Job.id).where(Job.model.in_(models)).order_by(Job.created_at)
        # In this order, a job that ends in between is in both lists and not in neither.
        unfinished = session.scalars(jobs.where(Job.state.in_(UNFINISHED))).all()
        scored = session.scalars(jobs.where(Job.kind == "batch", Job.result_file.is_not(None)))
        batches = scored.all()
    unchecked: list[str] = []
    results = [job for job in batches if _erase_from_result(context, job, record_id, unchecked)]
    datasets = _datasets_holding(context, record_id, unchecked)
    count = _erase_from_inbox(context, model, record_id)
    with hold_log(context) as session:
        spellings = record_spellings(record_id)
        for spelling in spellings:
            erasing.fire(context, session, model, spelling)
        theirs = (Prediction.model.in_(models), Prediction.record_id.in_(spellings))
        count += session.connection().execute(delete(Prediction).where(*theirs)).rowcount
        mark = record_mark(session, record_id)
        details = {"record": mark, "predictions": count, "results": results}
        details |= {"unchecked": unchecked} if unchecked else {}
        audit(session, caller.name, "record.erased", model, **details)
    clear_remnants(context, record_id)
    if unchecked:
        raise UnavailableError(
            "The id is gone from the log, but files that may hold it are not in the storage that "
            f"this server sees: {', '.join(unchecked)}. Check the storage and erase again. If they "
            "are lost for good, delete those datasets; results expire with the log."
        )
    return Erasure(
        record=mark,
        predictions=count,
        results=results,
        datasets=datasets,
        unfinished_jobs=list(unfinished),
    )


def _require_one_model(context: Context, record_id: str) -> None:
    """Systems that count from 1 give the same numbers to different people."""
    index_all(context)
    theirs = Prediction.model == ModelRow.name, Prediction.record_id == record_id
    with context.database.read() as session:
        models = session.scalars(select(ModelRow.name).where(exists().where(*theirs))).all()
    if len(models) > 1:
        raise ConflictError(
            f"Several models have scored this number, perhaps for different people: "
            f'{", ".join(sorted(models))}. Name one as "model", or send "all_models": true.'
        )


def _erase_from_inbox(context: Context, model: str | None, record_id: str) -> int:
    def their_rows(entry: Entry) -> list[int]:
        ids = entry.record_ids if model in (None, entry.model) else []
        return [row for row, id in enumerate(ids) if record_key(id) == record_id]

    return rewrite_inbox(context, record_id, their_rows)


def _work_on(context: Context, file: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    # Stored files are compressed, by about this much.
    if file.stat().st_size < SMALL_BYTES // 4:
        return function(str(file), *arguments)
    return run_apart(context, function, str(file), *arguments)


def _erase_from_result(context: Context, job_id: str, record_id: str, unchecked: list[str]) -> bool:
    """Swap in a new file only if the job still names the old one: erasures may overlap."""
    from riskline.privacy.files import remove_from_result

    while old := _result_file(context, job_id):
        kind: Any = old.rpartition(".")[2]
        new = f"results/{job_id}-{new_id()}.{kind}"
        with context.scratch() as scratch:
            try:
                file, out = context.storage.path(old, scratch), scratch / "rest"
                if not _work_on(context, file, remove_from_result, kind, record_id, str(out)):
                    return False
            except Exception as error:
                if _result_file(context, job_id) != old:
                    continue
                if isinstance(error, UnavailableError):
                    unchecked.append(f"{old} (job {job_id})")
                    return False
                raise
            with out.open("rb") as content:
                context.storage.put(new, content)
        with context.database.write() as session:
            swap = update(Job).where(Job.id == job_id, Job.result_file == old)
            is_swapped = session.scalar(swap.values(result_file=new).returning(Job.id))
        context.storage.delete(old if is_swapped else new)
        if is_swapped:
            return True
    return False


def _result_file(context: Context, job_id: str) -> str | None:
    with context.database.read() as session:
        return session.scalar(select(Job.result_file).where(Job.id == job_id))


def _datasets_holding(context: Context, record_id: str, unchecked: list[str]) -> list[Holder]:
    from riskline.privacy.files import columns_holding

    with context.database.read() as session:
        datasets = session.scalars(select(Dataset).order_by(Dataset.created_at)).all()
        recipes = session.scalars(select(Version.recipe))
        id_columns = list({recipe.get("id_column") or "id" for recipe in recipes})
    holders = []
    for dataset in datasets:
        inferred = [column["name"] for column in dataset.columns if column["type"] == "identifier"]
        with context.scratch() as scratch:
            try:
                file = context.storage.path(dataset.file, scratch)
            except UnavailableError:
                with context.database.read() as session:
                    if session.get(Dataset, dataset.id):  # Or else it has just been deleted.
                        unchecked.append(f"{dataset.file} (dataset {dataset.id})")
                continue
            columns = _work_on(context, file, columns_holding, record_id, id_columns + inferred)
        if columns:
            holders.append(Holder(id=dataset.id, name=dataset.name, columns=columns))
    return holders
