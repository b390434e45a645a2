"""Working on a version that exists: validation, recalibration and new cuts."""

from dataclasses import replace

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from riskline.auth.roles import Caller
from riskline.context import Context
from riskline.errors import NotFoundError
from riskline.jobs.queue import submit
from riskline.jobs.tables import Job
from riskline.registry.schemas import NewVersion
from riskline.registry.versions import (
    get_model,
    get_version,
    load_model,
    register_version,
    store_bundle,
)
from riskline.training.gate import Verdict, apply_verdict
from riskline.training.schemas import CutsRequest, RecalibrateRequest, Source, ValidateRequest
from riskline.training.sources import check_recipe, find_datasets, pinned
from riskline.training.tables import Validation
from riskline_models.bundle import write_bundle
from riskline_models.errors import BundleError, RecipeError
from riskline_models.model import Model
from riskline_models.recipe import Recipe
from riskline_models.spelling import name_key


def submit_revision(
    context: Context, caller: Caller, name: str, number: int, request: ValidateRequest
) -> Job:
    """Queue a validation or, for a `RecalibrateRequest`, a recalibration."""
    with context.database.read() as session:
        trained = get_version(session, name, number).recipe
        datasets = find_datasets(session, caller, name, request)
    target, positive = request.target or str(trained.get("target")), request.positive
    if positive is None and (
        name_key(target) == name_key(str(trained.get("target"))) or not datasets
    ):
        positive = trained.get("positive", "yes")
    recipe = check_recipe(context, datasets, Recipe(target=target, positive=positive))
    resolved = request.model_dump(mode="json", exclude=set(Source.model_fields))
    resolved |= pinned(request, datasets) | {"target": recipe.target, "positive": recipe.positive}
    kind = "recalibration" if isinstance(request, RecalibrateRequest) else "validation"
    with context.database.write() as session:
        return submit(context, session, caller, kind, name, {"version": number, "recipe": resolved})


def change_cuts(
    context: Context, caller: Caller, name: str, number: int, request: CutsRequest
) -> NewVersion:
    from riskline_models.training.revise import recut

    with context.database.read() as session:
        parent = get_version(session, name, number)
    model = load_model(context, parent.file)
    try:
        revised = recut(model, request.threshold, request.bands)
    except RecipeError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise BundleError("The version's report is incomplete, so its cuts cannot move.") from error
    bundle = store_bundle(context, write_bundle(revised))
    with context.database.write() as session:
        version = register_version(
            session, caller.name, name, bundle, "recut", parent=number, seen_file=parent.seen_file
        )
        if request.promote == "never":
            verdict = Verdict(False, 'The request said "promote": "never".')
        elif get_model(session, name).champion == number:
            verdict = Verdict(True, "It is the champion with other cuts.", number)
        else:
            verdict = Verdict(False, f"Version {number} is not the champion; promote it yourself.")
        verdict = apply_verdict(session, caller, version, verdict)
        view = NewVersion.decided(version, verdict.promote, verdict.reason)
    context.snapshots.refresh()
    return view


def select_validations(name: str, version: int | None = None) -> Select[Validation]:
    query = select(Validation).where(Validation.model == name)
    query = query.order_by(Validation.created_at.desc())
    return query if version is None else query.where(Validation.version == version)


def get_validation(session: Session, name: str, validation_id: str) -> Validation:
    found = session.scalar(select_validations(name).where(Validation.id == validation_id))
    if found is None:
        raise NotFoundError(f"Model {name} has no such validation.")
    return found


def validated_model(context: Context, name: str, validation_id: str) -> tuple[Model, int]:
    """Return the version with the validation's report in place of its own, and its number."""
    with context.database.read() as session:
        validation = get_validation(session, name, validation_id)
        report, file = validation.report, get_version(session, name, validation.version).file
    model = load_model(context, file)
    evaluation = {"evaluation": f"validation on {validation.rows:,} rows"}
    training = {"training": model.report.get("training", {}) | evaluation}
    return replace(model, report=model.report | report | training), validation.version
