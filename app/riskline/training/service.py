"""Starting a training job, and taking in a version that was trained elsewhere."""

from typing import Any

from pydantic import BaseModel, ValidationError

from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.datasets.service import get_dataset, load_frame
from riskline.jobs.queue import submit
from riskline.jobs.tables import Job
from riskline.registry.schemas import NewVersion, VersionView
from riskline.registry.versions import ensure_model, get_champion, register_version, store_bundle
from riskline.training.gate import Verdict, apply_verdict, judge
from riskline.training.recipes import complete_recipe, predecessor
from riskline.training.schemas import PromoteRule, TrainRequest
from riskline_models.bundle import read_bundle
from riskline_models.catalog import resolve_params
from riskline_models.errors import BundleError
from riskline_models.spelling import name_key


def submit_training(context: Context, caller: Caller, name: str, request: TrainRequest) -> Job:
    """Check all that can be checked without fitting, so that a mistake is a 422 and not a job."""
    from riskline_models.preparation.target import resolve_recipe

    given = request.model_dump(exclude_unset=True, exclude={"dataset", "promote"})
    if request.target is None:
        given.pop("target", None)
    with context.database.read() as session:
        dataset = get_dataset(session, caller, request.dataset)
        columns = [column["name"] for column in dataset.columns]
        recipe = complete_recipe(given, predecessor(session, name), columns)
    resolve_params(recipe.method, recipe.variant, recipe.params)
    # Of the other columns only the names matter here, and the table may be huge.
    targets = [column for column in columns if name_key(column) == name_key(recipe.target)]
    frame = load_frame(context, dataset, targets or columns[:1])
    recipe = resolve_recipe(
        frame.with_columns(**dict.fromkeys(set(columns) - set(targets))), recipe
    )
    resolved = {"dataset": dataset.id, **recipe.model_dump(mode="json"), "promote": request.promote}
    with context.database.write() as session:
        ensure_model(session, name)
        return submit(context, session, caller, "training", name, {"recipe": resolved})


class _Estimate(BaseModel):
    value: float | None


class _Metrics(BaseModel):
    auc: _Estimate


class _Soundness(BaseModel):
    value: bool
    reason: str


class _ReportOutline(BaseModel):
    """What the registry reads of a report."""

    metrics: _Metrics
    sound: _Soundness


def import_version(
    context: Context, caller: Caller, name: str, content: bytes, rule: PromoteRule
) -> NewVersion:
    try:
        _ReportOutline.model_validate(read_bundle(content).report, strict=True)
    except ValidationError as error:
        raise BundleError("The bundle is damaged: its report is incomplete.") from error
    bundle = store_bundle(context, content)
    with context.database.write() as session:
        version = register_version(session, caller.name, name, bundle, "imported")
        champion = get_champion(session, name)
        verdict = apply_verdict(
            session, caller, version, judge(rule, bundle.model, champion, _unknown)
        )
        view = NewVersion(
            **dict(VersionView.of(version)), promoted=verdict.promote, reason=verdict.reason
        )
    context.snapshots.refresh()
    return view


def _unknown(_champion: Any) -> Verdict:
    return Verdict(False, "An import brings no rows to compare it on; promote it yourself.")
