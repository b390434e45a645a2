"""What all pages share: who is visiting, what they may do, and how errors are shown."""

import hmac
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from starlette.datastructures import ImmutableMultiDict

from riskline.auth.roles import Caller, Permission
from riskline.auth.service import Keyring
from riskline.console.rendering import render
from riskline.console.sessions import find_caller, form_token
from riskline.context import Context
from riskline.errors import ForbiddenError, UnauthenticatedError
from riskline.web.bodies import limit_body
from riskline.web.problems import Failure, classify
from riskline.web.routing import Handler, context_of

COOKIE = "riskline_session"

_PREFIX = "/console"
_TOKEN_HEADER = "x-csrf-token"
_MAX_FORM_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Visit:
    request: Request

    @property
    def context(self) -> Context:
        return context_of(self.request)

    @property
    def caller(self) -> Caller:
        caller: Caller = self.request.state.caller
        return caller

    @property
    def token(self) -> str:
        return self.request.cookies.get(COOKIE, "")

    @property
    def root(self) -> str:
        """The path prefix of a proxy, if any."""
        return str(self.request.scope.get("root_path", ""))

    @property
    def base(self) -> str:
        return self.root + _PREFIX

    @property
    def is_scripted(self) -> bool:
        """The console's script is asking, and will put the answer into the open page."""
        return _TOKEN_HEADER in self.request.headers

    def show(self, template: str, status: int = 200, **values: Any) -> Response:
        html = render(
            template,
            root=self.root,
            base=self.base,
            visitor=getattr(self.request.state, "caller", None),
            form_token=form_token(self.token),
            query=self.request.query_params,
            **values,
        )
        return HTMLResponse(html, status)

    def go_to(self, path: str, **query: Any) -> Response:
        """A script's request would follow a redirect unseen, so it gets the address alone."""
        given = urlencode({name: value for name, value in query.items() if value})
        location = self.base + path + (f"?{given}" if given else "")
        return Response(None, 204 if self.is_scripted else 303, {"Location": location})


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def handle_safely(request: Request) -> Response:
            try:
                if request.method == "POST":
                    _require_own_origin(request)
                response = await handle(request)
            except Exception as error:
                response = _answer_failure(Visit(request), classify(error))
            response.headers.update(_HEADERS)
            response.headers.setdefault("Cache-Control", "no-store")
            return response

        return handle_safely


def page_router(prefix: str = _PREFIX) -> APIRouter:
    return APIRouter(prefix=prefix, route_class=_PageRoute, include_in_schema=False)


def _require_own_origin(request: Request) -> None:
    """This also covers signing in, before there is a token."""
    if site := request.headers.get("sec-fetch-site"):
        is_own = site == "same-origin"
    else:  # Browsers send that header only over TLS and to localhost.
        public = urlsplit(context_of(request).settings.public_url or "")
        hosts = {request.headers.get("host"), public.netloc.lower()} - {""}
        origin = request.headers.get("origin")
        is_own = origin is None or origin.partition("://")[2] in hosts
    if not is_own:
        raise ForbiddenError("The form came from another site. Open the console and use its own.")


def _answer_failure(visit: Visit, failure: Failure) -> Response:
    request = visit.request
    if failure.status == 401 and not visit.is_scripted:
        path, query = request.scope["path"].removeprefix(visit.base), request.url.query
        wanted = path + (f"?{query}" if query else "")
        return visit.go_to("/sign-in", next=request.method == "GET" and wanted)
    template = "failure.html" if visit.is_scripted else "error.html"
    response = visit.show(template, failure.status, failure=failure)
    response.headers.update(failure.headers)
    return response


def _allowed_to(permission: Permission) -> Any:
    def admit(request: Request) -> Visit:
        visit = Visit(request)
        if (caller := find_caller(visit.context, visit.token)) is None:
            raise UnauthenticatedError("Your session has ended.")
        request.state.caller = caller
        sent = request.headers.get(_TOKEN_HEADER, "").encode()
        is_genuine = hmac.compare_digest(sent, form_token(visit.token).encode())
        if request.method == "POST" and not is_genuine:
            raise ForbiddenError("The form is out of date, or JavaScript is off. Reload the page.")
        visit.context.service(Keyring).count_request(caller)
        caller.require(permission, request.path_params.get("name"))
        return visit

    return Depends(admit)


async def _read_form(request: Request) -> ImmutableMultiDict[str, str]:
    body = await limit_body(request, _MAX_FORM_BYTES).body()
    return ImmutableMultiDict(parse_qsl(body.decode(errors="replace")))


Stranger = Annotated[Visit, Depends(Visit)]
AnyKey = Annotated[Visit, _allowed_to(Permission.DESCRIBE)]
Reader = Annotated[Visit, _allowed_to(Permission.READ)]
Scorer = Annotated[Visit, _allowed_to(Permission.SCORE)]
Trainer = Annotated[Visit, _allowed_to(Permission.TRAIN)]
Admin = Annotated[Visit, _allowed_to(Permission.ADMINISTER)]
Form = Annotated[ImmutableMultiDict[str, str], Depends(_read_form)]
"""The fields that were filled in. Name it after the visit, so that strangers are not read."""
