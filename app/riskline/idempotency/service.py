import asyncio
import hashlib
import re
from contextlib import suppress

import msgspec
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from riskline.auth.roles import Caller
from riskline.database import OUTAGES, now
from riskline.errors import InvalidError, MalformedError
from riskline.idempotency.answers import answer_again, to_keep
from riskline.idempotency.claims import Claim, current_claim, still_running
from riskline.idempotency.fingerprints import Fingerprint
from riskline.idempotency.tables import Attempt
from riskline.web.bodies import limit_body
from riskline.web.routing import Handler, context_of

_KEY = re.compile(r"[ -~]{1,255}")
_RENEWALS_PER_LEASE = 4


async def answer_once(request: Request, caller: Caller, handle: Handler) -> Response:
    key = request.headers["idempotency-key"].strip('"')
    if not _KEY.fullmatch(key):
        raise MalformedError("An Idempotency-Key is 1 to 255 ASCII characters, such as a UUID.")
    # By name, so that a repeat may come with the key's successor.
    scope = [
        caller.name,
        caller.role,
        caller.models and sorted(caller.models),
        request.scope["path"],
        key,
    ]
    claim = Claim(
        context_of(request),
        hashlib.sha256(msgspec.json.encode(scope)).hexdigest(),
        request.path_params.get("name"),
        Fingerprint(request, key),
    )
    if earlier := await run_in_threadpool(claim.take):
        return await _repeat(claim, caller, earlier)
    return await _carry_out(claim, handle)


async def _carry_out(claim: Claim, handle: Handler) -> Response:
    renewing, token = asyncio.create_task(_keep_claim(claim)), current_claim.set(claim)
    try:
        response = await handle(claim.fingerprint.request)
    finally:
        current_claim.reset(token)
        renewing.cancel()
    is_judged_unread = response.status_code >= 400 and claim.fingerprint.body is None
    with suppress(*OUTAGES):  # The receipt, if any, is enough for a repeat.
        await run_in_threadpool(claim.end, {} if is_judged_unread else to_keep(response))
    return response


async def _keep_claim(claim: Claim) -> None:
    """An upload that has gone silent loses its claim, or a dead connection would block repeats."""
    fingerprint = claim.fingerprint
    while True:
        size = fingerprint.size
        await asyncio.sleep(claim.context.settings.job_lease_seconds / _RENEWALS_PER_LEASE)
        if fingerprint.body or fingerprint.size > size:
            with suppress(*OUTAGES):
                await run_in_threadpool(claim.renew)


async def _repeat(claim: Claim, caller: Caller, earlier: Attempt) -> Response:
    context, fingerprint = claim.context, claim.fingerprint
    is_running = earlier.lease_until is not None and earlier.lease_until >= now()
    if is_running or not (earlier.receipt or earlier.answer):
        raise still_running()
    if earlier.body_hash:
        largest = max(context.settings.max_upload_bytes, context.settings.max_request_bytes)
        async for _ in limit_body(fingerprint.request, largest).stream():
            pass
    if (fingerprint.query, fingerprint.body) != (earlier.query_hash, earlier.body_hash):
        raise InvalidError("This Idempotency-Key was used with another body or query.")
    response = await run_in_threadpool(answer_again, context, fingerprint.request, caller, earlier)
    response.headers["Idempotent-Replayed"] = "true"
    return response
