from fastapi import Request, Response

from riskline.auth.access import Scorer
from riskline.scoring.calls import read_call
from riskline.scoring.native import Predicting
from riskline.web.routing import AppContext, create_router

router = create_router("", "predict")


@router.post("/v1/models/{name}/predict", include_in_schema=False)
@router.post("/v1/models/{name}/predict/", include_in_schema=False)
async def predict(request: Request, caller: Scorer, context: AppContext) -> Response:
    """The document describes this route for each model, with its fields."""
    return await context.service(Predicting).answer(*await read_call(request, caller))
