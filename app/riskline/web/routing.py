"""Routers, and the parameters that routes share."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar, cast

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session
from starlette.datastructures import MutableHeaders

from riskline.context import Context
from riskline.web.bodies import limit_body
from riskline.web.problems import MEDIA_TYPE, Failure, Problem, classify, problem_response

MODEL_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
LARGEST_INTEGER = 2**31 - 1

_Item = TypeVar("_Item")


class Route(APIRoute):
    """Reads a declared body as JSON whatever its Content-Type, and answers errors as problems.

    A protocol with its own error shape overrides `answer_failure`.
    """

    def answer_failure(self, request: Request, failure: Failure) -> Response:
        return problem_response(failure)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_safely(request: Request) -> Response:
            try:
                if self.body_field:
                    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
                    request = limit_body(request, context_of(request).settings.max_request_bytes)
                    await request.body()  # FastAPI would report a limit as a parse error.
                return await handle(request)
            except Exception as error:
                return self.answer_failure(request, classify(error))

        return handle_safely


def create_router(prefix: str, tag: str) -> APIRouter:
    problem = {"description": "A problem", "model": Problem, "content": {MEDIA_TYPE: {}}}
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, responses={"4XX": problem})


def context_of(request: Request) -> Context:
    return cast(Context, request.app.state.context)


async def _context(request: Request) -> Context:
    return context_of(request)


AppContext = Annotated[Context, Depends(_context)]
ModelName = Annotated[str, Path(pattern=MODEL_NAME_PATTERN, examples=["churn"])]
VersionNumber = Annotated[int, Path(ge=1, le=LARGEST_INTEGER)]


class View(BaseModel):
    """An answer that can be filled from a row."""

    model_config = ConfigDict(from_attributes=True)


class Page(BaseModel, Generic[_Item]):
    items: list[_Item]
    total: int
    limit: int
    offset: int


@dataclass(frozen=True)
class Window:
    limit: int = 100
    offset: int = 0

    def page(
        self, session: Session, query: Select[Any], view: Callable[[Any], _Item]
    ) -> Page[_Item]:
        total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery()))
        rows = session.scalars(query.limit(self.limit).offset(self.offset))
        return self.of([view(row) for row in rows], total or 0)

    def of(self, items: Sequence[_Item], total: int) -> Page[_Item]:
        return Page(items=list(items), total=total, limit=self.limit, offset=self.offset)


async def _window(
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
    offset: Annotated[int, Query(ge=0, le=LARGEST_INTEGER)] = 0,
) -> Window:
    return Window(limit, offset)


Paging = Annotated[Window, Depends(_window)]
