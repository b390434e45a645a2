from dataclasses import replace

import msgspec

from riskline.datasets.service import load_frame
from riskline.jobs.running import RunningJob, task
from riskline.registry.tables import Version
from riskline.registry.versions import (
    get_champion,
    get_model,
    get_version,
    load_model,
    register_version,
    store_bundle,
)
from riskline.training.comparison import Challenger, challenge
from riskline.training.gate import Verdict, apply_verdict, judge
from riskline.training.local import LocalRows
from riskline.training.recipes import adapt_to_log
from riskline.training.schemas import (
    Gate,
    RecalibrateRequest,
    Source,
    TrainRequest,
    ValidateRequest,
)
from riskline.training.seen import SeenRows, hasher_for, load_seen, store_seen
from riskline.training.service import TRAINING
from riskline.training.sources import Rows, find_datasets, load_rows, percent_columns
from riskline.training.tables import Validation
from riskline_models.bundle import write_bundle
from riskline_models.errors import RisklineError
from riskline_models.recipe import Recipe
from riskline_models.schema import Schema
from riskline_models.training.pipeline import train

_TRAINING_SHARE = 0.9


@task(TRAINING)
def run_training(running: RunningJob) -> None:
    context, name, payload = running.context, running.job.model, running.job.payload
    request = TrainRequest.model_validate(payload["recipe"])
    recipe = used = Recipe(**request.model_dump(include=set(Recipe.model_fields)))
    with context.database.read() as session:
        datasets = find_datasets(session, running.caller, name, request)
        schema = before = Schema(fields=())
        if payload["after"]:
            before = Schema.model_validate(get_version(session, name, payload["after"]).schema)
        if request.logged:
            schema = before
    if request.logged or len(datasets) > 1:
        rows = load_rows(context, name, datasets, request.logged, recipe, schema)
    else:
        rows = Rows(load_frame(context, datasets[0]), None, [])
    if request.logged:
        used = adapt_to_log(recipe, schema, rows.frame.columns, is_log_alone=not datasets)
    used = used.model_copy(update={"as_of": rows.as_of_column or used.as_of})
    used = used.with_percents(percent_columns(datasets, rows.frame, before))
    trained = train(
        rows.frame,
        used,
        progress=lambda done, stage: running.progress(_TRAINING_SHARE * done, stage),
    )
    # The next training inherits the recipe as it was asked for, and not as it was adapted.
    asked, adapted = recipe.model_dump(mode="json"), used.model_dump(mode="json")
    model = trained.model
    model = replace(
        model,
        recipe=model.recipe | {key: asked[key] for key in asked if asked[key] != adapted[key]},
        report=rows.qualify(model.report | {"warnings": [*model.report["warnings"], *rows.notes]}),
    )
    seen = hasher_for(context, model.schema).remember(trained.cases.frame)
    _publish(running, request, Challenger.of(replace(trained, model=model)), seen, "trained")


@task("validation")
def run_validation(running: RunningJob) -> None:
    job = running.job
    request = ValidateRequest.model_validate(job.payload["recipe"])
    local = _local_rows(running, request)
    report = msgspec.to_builtins(local.validate(), enc_hook=lambda array: array.tolist())
    auc = report["metrics"]["auc"]
    with running.finish() as (session, finished):
        validation = Validation(
            id=job.id,
            model=job.model,
            version=job.payload["version"],
            source=request.model_dump(include=set(Source.model_fields), exclude_defaults=True),
            rows=report["data"]["rows"],
            seen_rows=local.seen_count,
            auc=auc["value"],
            created_by=job.created_by,
            report=report,
        )
        session.add(validation)
        finished.result = {
            "validation": job.id,
            "version": validation.version,
            "rows": validation.rows,
            "seen_rows": validation.seen_rows,
            "auc": auc,
            "summary": report["summary"],
            "warnings": report["warnings"],
        }


@task("recalibration")
def run_recalibration(running: RunningJob) -> None:
    request = RecalibrateRequest.model_validate(running.job.payload["recipe"])
    challenger, seen = _local_rows(running, request).recalibrate(keep_seen=request.keep_seen_rows)
    _publish(running, request, challenger, seen, "recalibrated", running.job.payload["version"])


def _local_rows(running: RunningJob, request: ValidateRequest) -> LocalRows:
    context, name = running.context, running.job.model
    running.progress(0.0, "reading the rows")
    with context.database.read() as session:
        version = get_version(session, name, running.job.payload["version"])
        aliases = get_model(session, name).aliases
        datasets = find_datasets(session, running.caller, name, request)
    model = load_model(context, version.file)
    recipe = Recipe(
        **request.model_dump(include={"target", "positive", "as_of"}),
        id_column=model.schema.id_column,
    )
    rows = load_rows(context, name, datasets, request.logged, recipe, model.schema)
    seen, hasher = load_seen(context, version.seen_file), hasher_for(context, model.schema)
    percents = percent_columns(datasets, rows.frame, model.schema)
    return LocalRows(model, rows, recipe, aliases, seen, hasher, percents)


def _publish(
    running: RunningJob,
    gate: Gate,
    challenger: Challenger,
    seen: SeenRows,
    origin: str,
    parent: int | None = None,
) -> None:
    context, name, model = running.context, running.job.model, challenger.model

    def compare(champion: Version) -> Verdict:
        running.progress(_TRAINING_SHARE, "comparing with the champion")
        try:
            rival, known = (
                load_model(context, champion.file),
                load_seen(context, champion.seen_file),
            )
        except RisklineError as error:
            return Verdict(False, f"It waits for a person: the champion cannot be loaded. {error}")
        return challenge(gate, challenger, rival, known, hasher_for(context, rival.schema))

    with context.database.read() as session:
        champion = get_champion(session, name)
    verdict = judge(gate.promote, model, champion, compare)
    bundle, seen_file = store_bundle(context, write_bundle(model)), store_seen(context, seen)
    with running.finish() as (session, job):
        version = register_version(
            session, job.created_by, name, bundle, origin, parent=parent, seen_file=seen_file
        )
        verdict = apply_verdict(session, running.caller, version, verdict)
        job.result = {
            "version": version.number,
            "promoted": verdict.promote,
            "reason": verdict.reason,
            "comparison": verdict.comparison
            and {"champion": verdict.champion} | verdict.comparison,
            "auc": bundle.model.report["metrics"]["auc"],
            **{key: bundle.model.report[key] for key in ("dominant", "excluded", "warnings")},
        }
