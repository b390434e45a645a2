"""Routers, and the parameters that routes share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Generic, TypeVar, cast

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, ConfigDict
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session
from starlette.datastructures import MutableHeaders

from riskline.context import Context
from riskline.web.bodies import limit_body, parse_json
from riskline.web.problems import MEDIA_TYPE, Failure, Problem, classify, problem_response

MODEL_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
LARGEST_INTEGER = 2**31 - 1

_Item = TypeVar("_Item")
_YEARS = range(1970, 9000)

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class Guard(ABC):
    """A dependency that is also asked before the body is read, so strangers cost no memory."""

    @abstractmethod
    async def admit(self, request: Request) -> Any: ...


class Route(APIRoute):
    """Reads a declared body as JSON whatever its Content-Type, and answers errors as problems.

    A protocol with its own error shape overrides `answer_failure`.
    """

    answer_once: ClassVar[Callable[[Request, Any, Handler], Coroutine[Any, Any, Response]]]
    """Takes a POST with an `Idempotency-Key`, and its caller. The idempotency feature sets it."""

    def answer_failure(self, request: Request, failure: Failure) -> Response:
        return problem_response(failure)

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        calls: list[object] = [dependency.call for dependency in self.dependant.dependencies]
        guard = next((call for call in calls if isinstance(call, Guard)), None)

        async def handle_safely(request: Request) -> Response:
            try:
                if self.body_field:
                    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
                    request = limit_body(request, context_of(request).settings.max_request_bytes)
                    if body := await request.body():  # FastAPI's own parser has no limits.
                        request._json = parse_json(body)
                return await handle(request)
            except Exception as error:
                return self.answer_failure(request, classify(error))

        async def handle_guarded(request: Request) -> Response:
            try:
                caller = guard and await guard.admit(request)
                if caller and request.method == "POST" and "idempotency-key" in request.headers:
                    return await Route.answer_once(request, caller, handle_safely)
            except Exception as error:
                return self.answer_failure(request, classify(error))
            return await handle_safely(request)

        return handle_guarded


def create_router(prefix: str, tag: str) -> APIRouter:
    problem = {"description": "A problem", "model": Problem, "content": {MEDIA_TYPE: {}}}
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, responses={"4XX": problem})


def context_of(request: Request) -> Context:
    return cast(Context, request.app.state.context)


async def _context(request: Request) -> Context:
    return context_of(request)


def in_utc(moment: datetime) -> datetime:
    """A time without a zone is in UTC."""
    if moment.year not in _YEARS:
        raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


Moment = Annotated[datetime, AfterValidator(in_utc)]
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
