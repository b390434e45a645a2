from dataclasses import asdict
from pathlib import Path

from riskline.batch.log import NOTED, BatchLog
from riskline.batch.schemas import BatchOptions
from riskline.datasets.service import get_dataset
from riskline.jobs.running import RunningJob, task
from riskline.registry.champions import choose_version
from riskline.registry.versions import load_model
from riskline_models.batch import score_file
from riskline_models.encoding import Encoder
from riskline_models.tables import ReadOptions

_SCORING_SHARE = 0.95


@task("batch")
def run_batch(running: RunningJob) -> None:
    context, job = running.context, running.job
    asked = {name: value for name, value in job.payload.items() if name not in ("dataset", NOTED)}
    options = BatchOptions.model_validate(asked)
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
        on_chunk=BatchLog(running, version.number).add,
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
