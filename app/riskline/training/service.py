"""Starting a training job, and taking in a version that was trained elsewhere."""

from typing import Any

from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.errors import ConflictError
from riskline.jobs.queue import submit
from riskline.jobs.tables import Job
from riskline.registry.schemas import NewVersion
from riskline.registry.versions import ensure_model, get_champion, register_version, store_bundle
from riskline.training.gate import Verdict, apply_verdict, judge
from riskline.training.recipes import complete_recipe, predecessor, recipe_for_log
from riskline.training.schemas import Gate, PromoteRule, TrainRequest
from riskline.training.sources import (
    check_recipe,
    find_datasets,
    pinned,
    shared_columns,
    source_mark,
)
from riskline_models.catalog import resolve_params
from riskline_models.recipe import Recipe

TRAINING = "training"


def submit_training(context: Context, caller: Caller, name: str, request: TrainRequest) -> Job:
    payload = plan_training(context, caller, name, request)
    with context.database.write() as session:
        ensure_model(session, name)
        return submit(context, session, caller, TRAINING, name, payload)


def plan_training(
    context: Context, caller: Caller, name: str, request: TrainRequest
) -> dict[str, Any]:
    """Check all that can be checked without fitting, so that a mistake is a 422 and not a job."""
    given = request.model_dump(exclude_unset=True, include=set(Recipe.model_fields))
    if request.target is None:
        given.pop("target", None)
    with context.database.read() as session:
        datasets, before = find_datasets(session, caller, name, request), predecessor(session, name)
        if not request.logged:
            tables = [[column["name"] for column in dataset.columns] for dataset in datasets]
            recipe = complete_recipe(given, before, shared_columns(tables))
        elif before:
            recipe = recipe_for_log(given, before)
        else:
            raise ConflictError(f"Model {name} has no version yet, so it has logged nothing.")
        mark = source_mark(session, name, datasets, request)
    resolve_params(recipe.method, recipe.variant, recipe.params)
    if request.logged:
        check_recipe(context, datasets, Recipe(target=recipe.target, positive=recipe.positive))
    else:
        recipe = check_recipe(context, datasets, recipe)
    gate = request.model_dump(include=set(Gate.model_fields))
    resolved = pinned(request, datasets) | recipe.model_dump(mode="json") | gate
    return {"recipe": resolved, "after": before and before.number, "mark": mark}


def import_version(
    context: Context, caller: Caller, name: str, content: bytes, rule: PromoteRule
) -> NewVersion:
    from riskline_models.inspection import read_foreign_bundle

    read_foreign_bundle(content)
    bundle = store_bundle(context, content)
    with context.database.write() as session:
        version = register_version(session, caller.name, name, bundle, "imported")
        champion = get_champion(session, name)
        verdict = apply_verdict(
            session, caller, version, judge(rule, bundle.model, champion, _unknown)
        )
        view = NewVersion.decided(version, verdict.promote, verdict.reason)
    context.snapshots.refresh()
    return view


def _unknown(_champion: Any) -> Verdict:
    return Verdict(False, "An import brings no rows to compare it on; promote it yourself.")
