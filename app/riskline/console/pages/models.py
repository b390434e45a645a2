"""Models and their versions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

from fastapi import Query, Response
from sqlalchemy import select
from sqlalchemy.orm import load_only

from riskline.auth.roles import Permission
from riskline.console.figures import comparison_charts, slider_stops
from riskline.console.visits import Admin, AnyKey, Form, Reader, Trainer, page_router
from riskline.context import Context
from riskline.errors import InvalidError
from riskline.jobs.queue import visible_jobs
from riskline.jobs.tables import UNFINISHED, Job
from riskline.monitoring.alerts import open_alerts
from riskline.monitoring.summary import overview
from riskline.registry import endpoints as registry
from riskline.registry.champions import Champions
from riskline.registry.promotion import objections
from riskline.registry.schemas import ModelChange, Number, Promotion
from riskline.registry.tables import ModelRow, Version
from riskline.registry.versions import (
    IS_CHAMPION,
    get_champion,
    get_model,
    get_version,
    load_model,
    visible_models,
)
from riskline.training.revising import change_cuts
from riskline.training.schemas import CutsRequest
from riskline.web.bodies import validate_part
from riskline.web.routing import ModelName, Paging, VersionNumber

router = page_router()

_CARDS_KEPT = 32
_MOST_COMPARED = 4  # A chart has this many styles of line.


@router.get("")
def show_models(visit: AnyKey, window: Paging) -> Response:
    caller = visit.caller
    with visit.context.database.read() as session:
        page = window.page(session, visible_models(caller), lambda row: row)
        champions = session.scalars(
            select(Version)
            .join(ModelRow, IS_CHAMPION)
            .where(ModelRow.name.in_([row.name for row in page.items]))
            .options(load_only(Version.recipe, Version.auc, Version.starter))
        )
        return visit.show(
            "models.html",
            page=page,
            champions={version.model: version for version in champions},
            traffic={one.model: one for one in overview(session, caller)}
            if caller.may(Permission.READ)
            else {},
        )


@router.get("/models/{name}")
def show_model(name: ModelName, visit: AnyKey, window: Paging) -> Response:
    if not visit.caller.may(Permission.READ):
        return visit.go_to(f"/models/{name}/try")
    newest_first = select(Version).where(Version.model == name).order_by(Version.number.desc())
    under_way = visible_jobs(visit.caller).where(Job.model == name, Job.state.in_(UNFINISHED))
    with visit.context.database.read() as session:
        model = get_model(session, name)
        former = model.former_champions[-1] if model.former_champions else None
        return visit.show(
            "model.html",
            model=model,
            former=former,
            objections=former and objections(session, get_version(session, name, former)),
            champion=get_champion(session, name),
            page=window.page(session, newest_first, lambda row: row),
            alerts=open_alerts(session, name),
            job=session.scalar(under_way.limit(1)),
        )


@router.post("/models/{name}/settings")
def change_settings(name: ModelName, visit: Admin, form: Form) -> Response:
    change = validate_part(ModelChange, dict(form))
    registry.update_model(name, change, visit.caller, visit.context)
    return visit.go_to(f"/models/{name}", done="saved")


@router.get("/models/{name}/versions/{number}")
def show_version(name: ModelName, number: VersionNumber, visit: Reader) -> Response:
    with visit.context.database.read() as session:
        model, version = get_model(session, name), get_version(session, name, number)
        points = version.report.get("points")
        return visit.show(
            "version.html",
            model=model,
            version=version,
            objections=[] if model.champion == number else objections(session, version),
            slider=points and slider_stops(points, version.cuts["threshold"]),
            card=visit.context.service(_card_renderer)(name, version.file),
        )


def _card_renderer(context: Context) -> Callable[[str, str], str]:
    from riskline_models.card.page import render_body

    @lru_cache(_CARDS_KEPT)  # A file is named by its hash, so its card never changes.
    def render_card(name: str, file: str) -> str:
        served = context.service(Champions).serving.get(name)
        return render_body(
            served.model if served and served.file == file else load_model(context, file)
        )

    return render_card


@router.get("/models/{name}/compare")
def compare_versions(
    name: ModelName, visit: Reader, version: Annotated[list[Number], Query(default_factory=list)]
) -> Response:
    if not 2 <= len(numbers := sorted(set(version))) <= _MOST_COMPARED:
        raise InvalidError(f"Tick from 2 to {_MOST_COMPARED} versions to compare them.")
    with visit.context.database.read() as session:
        versions = [get_version(session, name, number) for number in numbers]
        return visit.show(
            "compare.html",
            model=get_model(session, name),
            versions=versions,
            charts=comparison_charts(versions),
        )


@router.post("/models/{name}/promote")
def promote(name: ModelName, visit: Trainer, form: Form) -> Response:
    body = validate_part(Promotion, dict(form))
    registry.promote_version(name, body, visit.caller, visit.context)
    return visit.go_to(f"/models/{name}", done="promoted")


@router.post("/models/{name}/rollback")
def roll_back(name: ModelName, visit: Trainer, form: Form) -> Response:
    body = validate_part(Promotion, dict(form))  # It names its version, so a repeat does nothing.
    registry.roll_back_model(name, visit.caller, visit.context, body)
    return visit.go_to(f"/models/{name}", done="rolled-back")


@router.post("/models/{name}/versions/{number}/cuts")
def save_threshold(name: ModelName, number: VersionNumber, visit: Trainer, form: Form) -> Response:
    body = validate_part(CutsRequest, {"promote": "never", **form})
    new = change_cuts(visit.context, visit.caller, name, number, body)
    return visit.go_to(f"/models/{name}/versions/{new.version}", done="recut")
