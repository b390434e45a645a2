"""From a file to a training job."""

from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from starlette.datastructures import ImmutableMultiDict

from riskline.auth.roles import Permission
from riskline.console.visits import Form, Trainer, Visit, page_router
from riskline.datasets.apart import run_apart
from riskline.datasets.endpoints import UploadOptions
from riskline.datasets.service import add_dataset, get_dataset, visible_datasets
from riskline.datasets.tables import Dataset
from riskline.errors import ConflictError, InvalidError
from riskline.privacy.deletion import delete_dataset
from riskline.training.recipes import complete_recipe, predecessor
from riskline.training.schemas import TrainRequest
from riskline.training.service import plan_training, submit_training
from riskline.web.bodies import validate_part
from riskline.web.routing import MODEL_NAME_PATTERN
from riskline.web.uploads import received_file
from riskline_models.catalog import entries
from riskline_models.errors import RisklineError
from riskline_models.recipe import Recipe, Strict
from riskline_models.spelling import level_key, name_key

router = page_router()

Retrained = Annotated[str | None, Query(pattern=MODEL_NAME_PATTERN)]
"""The model that gets a new version. Without it, the form makes a new model."""

_RECENT_DATASETS = 10
_MOST_OUTCOMES = 20


class _Upload(UploadOptions):
    model: str | None = Field(None, pattern=MODEL_NAME_PATTERN)


class _Named(Strict):
    name: str = Field(pattern=MODEL_NAME_PATTERN)


@router.get("/new")
def show_upload(visit: Trainer, model: Retrained = None) -> Response:
    with visit.context.database.read() as session:
        datasets = visible_datasets(session, visit.caller)[:_RECENT_DATASETS]
    return visit.show("upload.html", retrained=model, datasets=datasets)


@router.post("/datasets")
async def upload_table(visit: Trainer, options: Annotated[_Upload, Query()]) -> Response:
    context, caller = visit.context, visit.caller
    async with received_file(visit.request) as file:
        dataset = await run_in_threadpool(add_dataset, context, caller, file, options, options.name)
    return visit.go_to(f"/datasets/{dataset.id}", model=options.model)


@router.post("/datasets/{dataset_id}/delete")
def delete_table(dataset_id: str, visit: Trainer) -> Response:
    delete_dataset(visit.context, visit.caller, dataset_id)
    return visit.go_to("/new", done="deleted")


@router.get("/datasets/{dataset_id}")
def show_table(dataset_id: str, visit: Trainer, model: Retrained = None) -> Response:
    dataset = _find(visit, dataset_id)
    earlier, targets = _earlier_recipe(visit, model, dataset), _targets(dataset)
    trained_for = name_key(earlier.get("target", "")), level_key(earlier.get("positive"))
    same = (
        k for k, (n, event) in targets.items() if (name_key(n), level_key(event)) == trained_for
    )
    uses = {name_key(name): use for use in ("exclude", "include") for name in earlier.get(use, ())}
    if earlier.get("id_column"):
        uses[name_key(earlier["id_column"])] = "id_column"
    return visit.show(
        "recipe.html",
        dataset=dataset,
        retrained=model,
        earlier=earlier,
        targets=targets,
        target=next(same, None),
        uses=[uses.get(name_key(column["name"])) for column in dataset.columns],
        methods=[(name, name) for name in entries()],
    )


@router.post("/datasets/{dataset_id}/preview")
def preview(dataset_id: str, visit: Trainer, form: Form, model: Retrained = None) -> Response:
    from riskline.console.files import preview_training

    visit.caller.require(Permission.TRAIN, model)
    context, dataset = visit.context, _find(visit, dataset_id)
    if "target" not in form:
        return visit.show("preview.html")
    try:
        plan = plan_training(context, visit.caller, model or "", _request(dataset, form))
        recipe = {name: plan["recipe"][name] for name in Recipe.model_fields}
        with context.scratch() as scratch:  # Apart at any size, since it loads SciPy.
            file = context.storage.path(dataset.file, scratch)
            found = run_apart(context, preview_training, str(file), recipe)
    except RisklineError as error:
        return visit.show("preview.html", problem=str(error))
    return visit.show("preview.html", preview=found)


@router.post("/datasets/{dataset_id}/train")
def train(dataset_id: str, visit: Trainer, form: Form, model: Retrained = None) -> Response:
    name = model or validate_part(_Named, {"name": form.get("name")}).name
    if _earlier_recipe(visit, name, dataset := _find(visit, dataset_id)) and not model:
        raise ConflictError(
            f"There already is a model called {name}. Choose another name, or open that model "
            "and train a new version of it."
        )
    job = submit_training(visit.context, visit.caller, name, _request(dataset, form))
    return visit.go_to(f"/jobs/{job.id}")


def _find(visit: Visit, dataset_id: str) -> Dataset:
    with visit.context.database.read() as session:
        return get_dataset(session, visit.caller, dataset_id)


def _earlier_recipe(visit: Visit, model: str | None, dataset: Dataset) -> dict[str, Any]:
    """Return what a new version would inherit, so that the form starts from it."""
    if model is None:
        return {}
    visit.caller.require(Permission.TRAIN, model)
    with visit.context.database.read() as session:
        if (before := predecessor(session, model)) is None:
            return {}
    given = {"target": str(before.recipe.get("target"))}
    recipe = complete_recipe(given, before, [column["name"] for column in dataset.columns])
    return recipe.model_dump(exclude_none=True) | {"positive": before.recipe.get("positive")}


def _targets(dataset: Dataset) -> dict[str, tuple[str, str]]:
    """Return the columns and values that could be the event, by a key that any form can carry."""
    targets: dict[str, tuple[str, str]] = {}
    for position, column in enumerate(dataset.columns):
        events = []
        if column["type"] == "level" and column["distinct"] <= _MOST_OUTCOMES:
            events = list(column["levels"])
        elif column["type"] == "number" and column["distinct"] == 2:
            events = list(map(level_key, column["range"]))
        targets |= {f"{position}-{n}": (column["name"], event) for n, event in enumerate(events)}
    return targets


def _request(dataset: Dataset, form: ImmutableMultiDict[str, str]) -> TrainRequest:
    if (target := _targets(dataset).get(form.get("target", ""))) is None:
        raise InvalidError("Choose what to predict.")

    def marked(use: str) -> list[str]:
        columns = enumerate(dataset.columns)
        return [column["name"] for at, column in columns if form.get(f"use-{at}") == use]

    if len(ids := marked("id_column")) > 1:
        raise InvalidError("Mark only one column as the record's id.")
    recipe = {
        "dataset": dataset.id,
        "target": target[0],
        "positive": target[1],
        "outcome": form.get("outcome"),
        "id_column": ids[0] if ids else None,
        "exclude": marked("exclude"),
        "include": marked("include"),
    }
    chosen = {name: form[name] for name in ("method", "promote") if name in form}
    return validate_part(TrainRequest, recipe | chosen)
