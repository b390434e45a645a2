from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from riskline.batch.schemas import BatchOptions
from riskline.datasets.service import get_dataset
from riskline.jobs.running import RunningJob, task
from riskline.predictions.entries import create_entry
from riskline.predictions.inbox import append_now
from riskline.registry.champions import choose_version
from riskline.registry.versions import load_model
from riskline_models.batch import score_file
from riskline_models.encoding import Encoded, Encoder
from riskline_models.numeric import Floats
from riskline_models.tables import ReadOptions

_CELLS_PER_ENTRY = 1 << 16
"""Under SQLite a request waits for the commit before its own, so each is kept short."""
_SCORING_SHARE = 0.95


@task("batch")
def run_batch(running: RunningJob) -> None:
    context, job = running.context, running.job
    options = BatchOptions.model_validate({k: v for k, v in job.payload.items() if k != "dataset"})
    with context.database.read() as session:
        row, version = choose_version(session, job.model, options.version)
    model, out = load_model(context, version.file), running.scratch / "result"
    summary = score_file(
        model,
        _source(running),
        out,
        format=options.format,
        options=ReadOptions(**options.model_dump(include=set(ReadOptions.model_fields))),
        explain=options.explain,
        allow_missing=options.allow_missing,
        as_of=options.as_of,
        encoder=Encoder(model.schema, row.aliases),
        on_chunk=partial(_log, running, version.number),
        progress=lambda share: running.progress(_SCORING_SHARE * share, "scoring"),
        max_bytes=context.settings.max_upload_bytes,
    )
    # Named after the lease, so that an attempt which has lost it cannot replace a result.
    result_file = f"results/{job.id}-{job.lease}.{options.format}"
    with out.open("rb") as content:
        context.storage.put(result_file, content)
    with running.finish() as (_, finished):
        finished.result = {"version": version.number, **asdict(summary)}
        finished.result_file, finished.error = result_file, summary.failure(options.max_refused)


def _source(running: RunningJob) -> Path:
    context, job = running.context, running.job
    with context.database.read() as session:
        key = job.input_file or get_dataset(session, running.caller, job.payload["dataset"]).file
    return context.storage.path(key, running.scratch)


def _log(running: RunningJob, version: int, encoded: Encoded, probabilities: Floats) -> list[str]:
    """Log a chunk, and return its prediction ids."""
    job, ids = running.job, []
    step = _CELLS_PER_ENTRY // encoded.given.shape[1]
    for start in range(0, len(probabilities), step):
        rows = slice(start, start + step)
        piece = _cut(encoded, rows)
        entry = create_entry(
            job.model, version, job.created_by, "batch", piece, probabilities[rows]
        )
        append_now(running.context, entry)
        ids += entry.prediction_ids()
    return ids


def _cut(encoded: Encoded, rows: slice) -> Encoded:
    places = enumerate(range(rows.start, rows.stop)) if encoded.texts else ()
    return replace(
        encoded,
        given=encoded.given[rows],
        flags=encoded.flags[rows],
        ids=encoded.ids[rows],
        as_of=encoded.as_of[rows] if len(encoded.as_of) > 1 else encoded.as_of,
        texts={place: encoded.texts[row] for place, row in places if row in encoded.texts},
    )
