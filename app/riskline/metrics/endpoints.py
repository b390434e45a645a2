from fastapi import Response
from fastapi.responses import PlainTextResponse

from riskline.auth.access import Reader
from riskline.web.routing import AppContext, create_router

router = create_router("/metrics", "health")


@router.get("", response_class=PlainTextResponse)
def read_metrics(caller: Reader, context: AppContext) -> Response:
    """Metrics in Prometheus's text format."""
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    from riskline.metrics.families import Scrape

    return Response(generate_latest(Scrape(context, caller)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
