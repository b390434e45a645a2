from typing import Literal

from pydantic import BaseModel, Field

from riskline.errors import UnavailableError
from riskline.registry.champions import Champions
from riskline.web.routing import AppContext, create_router

router = create_router("/health", "health")


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="Degraded: a champion cannot be loaded.")


@router.get("/live")
async def check_live() -> Health:
    return Health(status="ok")


@router.get("/ready")
def check_ready(context: AppContext) -> Health:
    """Ready means that the database answers and the champions are loaded.

    One damaged model does not take a replica out of service while others still answer.
    """
    context.snapshots.refresh()
    champions = context.service(Champions)
    if champions.broken and not champions.serving:
        raise UnavailableError("No champion can be loaded; the log says why.")
    return Health(status="degraded" if champions.broken else "ok")
