"""Filling a chart from a call's prefetch and, where that falls short, from its FHIR server."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Literal

import msgspec
from fastapi import HTTPException
from msgspec import Raw

from riskline.context import Context
from riskline.errors import InvalidError, MalformedError
from riskline.integrations.cds.fetching import (
    SECONDS_ALLOWED,
    Fetcher,
    UnansweredError,
    is_within,
)
from riskline.integrations.cds.queries import (
    CONDITIONS,
    PATIENT,
    PATIENT_ID,
    PATIENT_TEMPLATE,
    Query,
)
from riskline.integrations.fhir.assessing import by_size
from riskline.integrations.fhir.chart import Chart, Contents
from riskline.integrations.fhir.mapping import FromObservation
from riskline.integrations.fhir.readings import measure
from riskline.integrations.fhir.resources import DAY, NULL, Element, Id, Observation, Patient
from riskline.integrations.fhir.routing import FHIR_JSON

_MOST_PAGES = 100


class Authorization(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    patient: str | None = None


class HookContext(Element, frozen=True):
    patient_id: Id


class Call(Element, frozen=True):
    hook: Literal["patient-view"]
    context: HookContext
    prefetch: dict[str, Raw] | None = None
    fhir_server: str | None = None
    fhir_authorization: Authorization | None = None


def cannot_obtain(reasons: dict[str, str]) -> HTTPException:
    listed = "; ".join(f"{key} ({reason})" for key, reason in reasons.items())
    return HTTPException(412, f"This data was neither prefetched nor obtainable: {listed}.")


class Gathering:
    def __init__(self, context: Context, call: Call) -> None:
        self._fetcher = context.service(Fetcher)
        self._id, self._prefetch = call.context.patient_id, call.prefetch or {}
        self._server = (call.fhir_server or "").rstrip("/")
        self._is_allowed = any(
            self._server == one.rstrip("/") for one in context.settings.fhir_servers
        )
        self._grant = call.fhir_authorization
        self._bytes_left = context.settings.max_request_bytes
        self._deadline = time.monotonic() + SECONDS_ALLOWED

    async def open_chart(self) -> Chart:
        try:
            contents = await self._prefetched(PATIENT)
            if contents is None or not (contents.patients or self._prefetch[PATIENT] == NULL):
                contents = await self._query(PATIENT_TEMPLATE)
                if not contents.patients:
                    raise UnansweredError("the answer is not a Patient")
        except UnansweredError as error:
            raise cannot_obtain({PATIENT: str(error)}) from error
        url, patient = next(iter(contents.patients), ("", Patient()))
        if patient.id not in (None, self._id):
            raise InvalidError("The Patient is not the one that context.patientId names.")
        address = f"{self._server}/Patient/{self._id}" if self._server else url
        return Chart(msgspec.structs.replace(patient, id=self._id), self._id, address)

    async def fill(self, chart: Chart, queries: Iterable[Query]) -> dict[str, str]:
        """Add the queries' results to the chart. Return the keys of the unanswered, with why."""
        failures: dict[str, str] = {}

        async def run(query: Query) -> None:
            try:
                await self._search(chart, query)
            except UnansweredError as error:
                failures[query.key] = str(error)

        if self._is_allowed:
            await asyncio.gather(*map(run, queries))
        else:  # Nothing waits for a network, so tasks would only cost.
            for query in queries:
                await run(query)
        return failures

    async def _search(self, chart: Chart, query: Query) -> None:
        page = await self._prefetched(query.key)
        if page is None or not (page.bundles or self._prefetch[query.key] == NULL):
            page = await self._query(query.template)
            if not page.bundles:
                raise UnansweredError("the answer is not a Bundle")
        matches, total, times = 0, 0, list[float]()
        for _ in range(_MOST_PAGES):
            if chart.is_someone_elses(page):
                raise UnansweredError("the results are another patient's")
            await by_size(page.size, partial(chart.add, page))
            matches += sum(bundle.matches for bundle in page.bundles)
            total = max(total, *(bundle.total for bundle in page.bundles), 0)  # Often on one page.
            link = next(filter(None, (bundle.linked("next") for bundle in page.bundles)), "")
            if not link and total <= matches:
                chart.conditions_known |= query.key == CONDITIONS
                return
            times += [one.time for _, one in page.resources if isinstance(one, Observation)]
            if _has_newest(chart, query, times):
                return
            if not link:
                raise UnansweredError("the results are fewer than their total")
            page = await self._fetch(link)
            if not page.bundles:
                raise UnansweredError("the next page is not a Bundle")
        raise UnansweredError(f"the results have more than {_MOST_PAGES} pages")

    async def _prefetched(self, key: str) -> Contents | None:
        """A null is an answer, that there is no data. An absent key or a failure is none."""
        if (given := self._prefetch.get(key)) is None:
            return None
        contents = await by_size(len(given), partial(Contents.of, given))
        return None if contents.failed else contents

    async def _query(self, template: str) -> Contents:
        return await self._fetch(f"{self._server}/{template.replace(PATIENT_ID, self._id)}")

    async def _fetch(self, url: str) -> Contents:
        if not self._is_allowed:
            raise UnansweredError("the call names no fhirServer in RISKLINE_FHIR_SERVERS")
        if self._grant is None:
            raise UnansweredError("the call has no fhirAuthorization")
        if self._grant.patient not in (None, self._id):  # Its searches may come back empty.
            raise UnansweredError("the fhirAuthorization is for another patient")
        if not is_within(url, self._server):
            raise UnansweredError("the next page lies outside the fhirServer")
        if self._bytes_left < 0 or time.monotonic() > self._deadline:
            raise UnansweredError("the chart is too large, or the server too slow")
        body = await self._fetcher.get(url.replace("|", "%7C"), FHIR_JSON, self._grant.access_token)
        self._bytes_left -= len(body)
        try:
            contents = await by_size(len(body), partial(Contents.of, body))
        except MalformedError as error:
            raise UnansweredError("the answer is not FHIR JSON") from error
        if contents.failed:
            raise UnansweredError("the server says that the search failed")
        return contents


def _has_newest(chart: Chart, query: Query, times: list[float]) -> bool:
    """Later pages can be spared only if the server is seen to sort as it was asked."""
    if not times or times[0] == times[-1] or times != sorted(times, reverse=True):
        return False
    return all(
        isinstance(source, FromObservation)
        and (
            measure(source, chart).time > times[-1]
            or chart.now - times[-1] > (source.max_age_days or float("inf")) * DAY
        )
        for source in query.sources
    )
