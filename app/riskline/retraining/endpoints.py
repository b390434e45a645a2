from riskline.auth.access import Reader, Trainer
from riskline.registry.schemas import Number
from riskline.retraining import schedules, shadow
from riskline.retraining.schemas import Retraining, RetrainingView, ShadowRequest, ShadowView
from riskline.web.routing import AppContext, ModelName, create_router

router = create_router("/v1/models/{name}", "retraining")


@router.put("/retraining")
def set_retraining(
    name: ModelName, body: Retraining, caller: Trainer, context: AppContext
) -> RetrainingView:
    """Retrain on a cron schedule, on alerts, or both."""
    return schedules.set_schedule(context, caller, name, body)


@router.get("/retraining")
def read_retraining(name: ModelName, _: Reader, context: AppContext) -> RetrainingView:
    with context.database.read() as session:
        return schedules.view_schedule(schedules.get_schedule(session, name))


@router.delete("/retraining", status_code=204)
def stop_retraining(name: ModelName, caller: Trainer, context: AppContext) -> None:
    with context.database.write() as session:
        schedules.delete_schedule(session, caller, name)


@router.put("/shadow")
def start_shadow(
    name: ModelName, body: ShadowRequest, caller: Trainer, context: AppContext
) -> ShadowView:
    """Have the worker score this model's traffic with another version as well."""
    shadow.start_shadow(context, caller, name, body.version)
    return shadow.describe_shadow(context, name)


@router.get("/shadow")
def read_shadow(
    name: ModelName, _: Reader, context: AppContext, version: Number | None = None
) -> ShadowView:
    """Compare the latest shadow, or that of a version, with what was served."""
    return shadow.describe_shadow(context, name, version)


@router.delete("/shadow", status_code=204)
def stop_shadow(name: ModelName, caller: Trainer, context: AppContext) -> None:
    with context.database.write() as session:
        shadow.stop_shadow(session, caller, name)
