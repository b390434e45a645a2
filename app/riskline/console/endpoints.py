from mimetypes import guess_type
from urllib.parse import quote

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from riskline.auth.service import Keyring
from riskline.console import sessions
from riskline.console.pages import administration, jobs, models, monitoring, training, trials
from riskline.console.rendering import static_files
from riskline.console.visits import COOKIE, AnyKey, Form, Stranger, page_router
from riskline.errors import BusyError, NotFoundError, UnauthenticatedError
from riskline.web.problems import classify

router = page_router("")
for part in (models, training, trials, jobs, monitoring, administration):
    router.include_router(part.router)


@router.get("/")
@router.get("/console/")
def open_console(visit: Stranger) -> Response:
    return visit.go_to("")


@router.get("/console/sign-in")
def show_sign_in(visit: Stranger) -> Response:
    return visit.show("sign_in.html")


@router.post("/console/sign-in")
async def sign_in(visit: Stranger, form: Form, next: str = "") -> Response:
    request, key = visit.request, form.get("key", "").strip()
    if not key:
        return visit.show("sign_in.html", 422, problem="Paste your key to sign in.")
    try:
        caller = await visit.context.service(Keyring).authenticate(key.encode(), request.client)
    except (UnauthenticatedError, BusyError) as error:
        failure = classify(error)
        response = visit.show("sign_in.html", failure.status, problem=failure.detail)
        response.headers.update(failure.headers)
        return response
    token = await run_in_threadpool(sessions.open_session, visit.context, caller)
    response = visit.go_to(quote(next, safe="/?=&%+") if next.startswith("/") else "")
    is_secure = request.scope["scheme"] == "https"
    # Lax, so that a link in an email opens its page. No GET changes anything.
    response.set_cookie(
        COOKIE, token, path=visit.root or "/", secure=is_secure, httponly=True, samesite="lax"
    )
    return response


@router.post("/console/sign-out")
def sign_out(visit: AnyKey) -> Response:
    sessions.close_session(visit.context, visit.caller, visit.token)
    response = visit.go_to("/sign-in", done="signed-out")
    response.delete_cookie(COOKIE, path=visit.root or "/")
    return response


@router.get("/console/static/{file}")
def read_static_file(file: str) -> Response:
    if file not in static_files():
        raise NotFoundError("There is no such file.")
    headers = {"Cache-Control": "max-age=31536000, immutable"}  # Links carry the files' hash.
    return Response(static_files()[file], headers=headers, media_type=guess_type(file)[0])


@router.get("/console/{path:path}")
def show_missing_page(_: AnyKey) -> Response:
    raise NotFoundError("There is no such page.")
