"""Webhooks from cause to receiver, on a server that may reach loopback."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import func, select, update
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from riskline.auth.roles import SERVICE
from riskline.context import Context
from riskline.database import now
from riskline.jobs import queue
from riskline.jobs.tables import JobState
from riskline.monitoring.alerts import Cause, set_alert
from riskline.predictions.entries import create_entry
from riskline.predictions.inbox import append_now
from riskline.predictions.indexing import index_all
from riskline.privacy.retention import expiring
from riskline.settings import Settings
from riskline.webhooks.delivering import RETRY_SECONDS, deliver_next
from riskline.webhooks.sending import Sender
from riskline.webhooks.tables import Delivery, HighRecord, Mention
from riskline_models.bundle import read_bundle
from tests.server import Server, eventually
from tests.service.customers import RECORD, bundle, customers
from tests.service.receivers import Receiver

HIGH_BAND = "records.entered_high_band"
HIGH = RECORD | {"tenure": 0, "spend": 117.25}
LOW = RECORD | {"tenure": 70, "spend": 25, "plan": "plus"}


@pytest.fixture(scope="module")
def site(new_database, tmp_path_factory):
    home = tmp_path_factory.mktemp("webhooks") / "home"
    allowed = json.dumps(["127.0.0.1/32"])
    with Server(home, database_url=new_database(), webhook_allowed_networks=allowed) as running:
        yield running


@pytest.fixture(scope="module")
def context(site):
    context = Context(Settings(**site.settings | {"webhook_allowed_networks": ["127.0.0.1/32"]}))
    yield context
    context.close()


@pytest.fixture
def model(site):
    return site.add_model(bundle())


@pytest.fixture
def subscribe(site, model):
    """Start a receiver and its webhook. The webhook goes first, so none outlives its port."""

    def subscribe(*answers, **options):
        receiver = stack.enter_context(Receiver(*answers))
        body = {"url": receiver.url, "model": model, **options}
        created = site.call("POST", "/v1/webhooks", 201, json=body)
        receiver.id, receiver.secret = created["id"], created["secret"]
        receiver.path = f"/v1/webhooks/{created['id']}"
        stack.callback(site.admin.delete, receiver.path)
        return receiver

    with ExitStack() as stack:
        yield subscribe


def deliveries(site, receiver, **query):
    return site.call("GET", f"{receiver.path}/deliveries", params=query)["items"]


def settled(site, receiver):
    eventually(lambda: not deliveries(site, receiver, state="pending"))
    return receiver.received


def announced(site, context, receiver):
    index_all(context)
    return [record for one in settled(site, receiver) for record in one.data["records"]]


def count(context, table, *where):
    with context.database.read() as session:
        return session.scalar(select(func.count()).select_from(table).where(*where))


def test_jobs_promotions_and_alerts_arrive_signed(site, context, model, subscribe):
    receiver, elsewhere = subscribe(), subscribe(model="preterm")
    everywhere = subscribe(model=None, events=["version.promoted"])
    with context.database.write() as session:
        job = queue.submit(context, session, SERVICE, "batch", model, {})
        job.result = {"version": 1, "notes": ["Row 2 holds Jane."]}
        queue.end(session, job, JobState.FAILED, "Row 3 holds John.")
    site.add_model(bundle(seed=1), model, promote="always")
    with context.database.write() as session:
        set_alert(session, model, "performance", Cause("The AUC fell.", 2))
    verifier = Verifier(receiver.secret)
    events = [verifier.verify(one.body, one.headers) for one in settled(site, receiver)]
    assert [event["type"] for event in events] == ["job.ended", "version.promoted", "alert.raised"]
    ended, promotion, alert = (event["data"] for event in events)
    told = {"job": job.id, "kind": "batch", "state": "failed", "version": 1, "promoted": None}
    assert ended == {"model": model, **told}
    assert promotion == {"model": model, "version": 2}
    assert (alert["kind"], alert["version"]) == ("performance", 2)
    [only] = settled(site, everywhere)
    with pytest.raises(WebhookVerificationError):
        verifier.verify(only.body, only.headers)
    assert not deliveries(site, elsewhere)


def test_an_event_goes_with_its_transaction(site, context, model, subscribe):
    receiver = subscribe()
    with pytest.raises(ZeroDivisionError), context.database.write() as session:
        set_alert(session, model, "drift", Cause("Tenure has moved."))
        assert session.scalar(select(Delivery).where(Delivery.webhook == receiver.id))
        raise ZeroDivisionError
    assert not deliveries(site, receiver)


def test_a_record_is_announced_each_time_that_it_enters_the_band(site, context, model, subscribe):
    receiver = subscribe(events=[HIGH_BAND])

    def score(*records):
        predictions = site.predict(model, *records, on_error="skip")["predictions"]
        index_all(context)
        return predictions

    a, b = {"customer": "a"}, {"customer": "b"}
    first = score(HIGH | a, LOW | b, HIGH | a, HIGH)
    assert [one["band"] for one in first] == ["high", "low", "high", "high"]
    score(HIGH | a | {"plan": "unheard-of"})
    second = score(HIGH | a, HIGH | b, LOW | a)
    third = score(HIGH | a, HIGH | b)
    names = ("id", "prediction_id", "probability")
    expected = [first[0], first[3], second[1], third[0]]
    assert announced(site, context, receiver) == [{k: one[k] for k in names} for one in expected]
    assert all(one.data.keys() == {"model", "version", "records"} for one in receiver.received)


def test_seeing_records_in_deliveries_is_audited(site, context, model, subscribe):
    receiver = subscribe(events=[HIGH_BAND])

    def trail():
        query = {"action": "webhook.read", "model": model}
        return site.call("GET", "/v1/audit", params=query)["items"]

    site.call("POST", f"{receiver.path}/test", 202)
    assert deliveries(site, receiver)
    assert not trail()
    [scored] = site.predict(model, HIGH | {"customer": "jane"})["predictions"]
    index_all(context)
    deliveries(site, receiver)
    [entry] = trail()
    span = [scored["prediction_id"]] * 2
    assert entry["details"] == {"webhook": receiver.id, "count": 1, "span": span}


def test_trials_never_count_and_many_records_share_a_delivery(site, context, model, subscribe):
    receiver, scorer = subscribe(events=[HIGH_BAND]), read_bundle(bundle())
    table = customers(3_000, seed=3)
    encoded = scorer.encoder.encode_frame(table)
    probabilities = scorer.score(encoded)
    append_now(context, create_entry(model, 1, "admin", "trial", encoded, probabilities))
    assert not announced(site, context, receiver)
    for _night in range(2):
        append_now(context, create_entry(model, 1, "admin", "batch", encoded, probabilities))
    high = table["customer"].gather(np.flatnonzero(probabilities >= scorer.cuts.high)).to_list()
    assert [record["id"] for record in announced(site, context, receiver)] == high
    assert len(receiver.received) == -(-len(high) // 100) > 1


def test_nothing_is_kept_while_nobody_listens(site, context, model, subscribe):
    receiver = subscribe(events=[HIGH_BAND])
    for record, enabled, kept in ((HIGH, True, 1), (LOW, False, 0), (HIGH, True, 1)):
        site.call("PATCH", receiver.path, json={"enabled": enabled})
        site.predict(model, record | {"customer": "a"})
        announced(site, context, receiver)
        assert count(context, HighRecord, HighRecord.model == model) == kept
    assert len(receiver.received) == 2


def test_erasure_retention_and_deletion_reach_deliveries(site, context, model, subscribe):
    receiver = subscribe(events=[HIGH_BAND])
    for names in (["erased", "kept"], ["alone"]):
        site.predict(model, *(HIGH | {"customer": name} for name in names))
        announced(site, context, receiver)
    site.call("POST", "/v1/erasures", json={"id": "kept", "model": "preterm"})
    site.call("POST", "/v1/erasures", json={"id": "erased", "model": model})
    site.call("POST", "/v1/erasures", json={"id": "alone"})
    [left] = deliveries(site, receiver)
    assert [record["id"] for record in left["payload"]["data"]["records"]] == ["kept"]
    assert count(context, HighRecord, HighRecord.model == model) == 1

    expiring.fire(context, model, now() - timedelta(days=1))
    assert len(deliveries(site, receiver)) == 1
    expiring.fire(context, model, now())
    assert not deliveries(site, receiver)
    assert not count(context, HighRecord, HighRecord.model == model)

    site.predict(model, HIGH | {"customer": "kept"})
    announced(site, context, receiver)
    site.call("DELETE", f"/v1/models/{model}", 204)
    site.call("GET", receiver.path, 404)
    assert not count(context, Mention, Mention.record_id == "kept")


def test_retries_keep_the_id_until_they_run_out_and_a_resend_starts_again(site, context, subscribe):
    receiver = subscribe(*[(500, {})] * (len(RETRY_SECONDS) + 1))
    id = site.call("POST", f"{receiver.path}/test", 202)["id"]
    sender = Sender(context.settings.webhook_allowed_networks, ssl.create_default_context())

    def attempted(times):
        with context.database.read() as session:
            delivery = session.get(Delivery, id)
        return delivery.attempts >= times and not delivery.lease and delivery

    for times, gap in enumerate(RETRY_SECONDS, 1):
        delivery = eventually(lambda times=times: attempted(times))
        if delivery.attempts == times:  # On a slow machine the first gap can pass by itself.
            assert delivery.due_at - delivery.attempted_at >= timedelta(seconds=gap)
            with context.database.write() as session:
                this = Delivery.id == id, Delivery.attempts == times
                session.execute(update(Delivery).where(*this).values(due_at=now()))
            deliver_next(context, sender, receiver.id)
    [failed] = eventually(lambda: deliveries(site, receiver, state="failed"))
    assert (failed["attempts"], failed["status"], failed["due_at"]) == (10, 500, None)
    assert site.call("POST", f"{receiver.path}/resend", 202) == {"deliveries": 1}
    assert len(settled(site, receiver)) == 11
    assert site.call("POST", f"{receiver.path}/resend", 202) == {"deliveries": 0}
    site.call("POST", f"{receiver.path}/deliveries/{id}/resend", 202)
    assert len(settled(site, receiver)) == 12
    assert len({(one.id, one.body) for one in receiver.received}) == 1
    assert deliveries(site, receiver)[0]["state"] == "delivered"


def test_a_busy_receiver_is_left_alone_and_a_gone_one_disabled(site, context, model, subscribe):
    busy, gone = subscribe((429, {"Retry-After": "900"})), subscribe((410, {}))
    with context.database.write() as session:
        for kind in ("drift", "performance"):
            set_alert(session, model, kind, Cause("It moved.", 1))
    eventually(lambda: not site.call("GET", gone.path)["enabled"])
    site.call("POST", f"{gone.path}/test", 409)
    eventually(lambda: any(one["status"] == 429 for one in deliveries(site, busy)))
    sender = Sender(context.settings.webhook_allowed_networks, ssl.create_default_context())
    assert not deliver_next(context, sender, busy.id) and not deliver_next(context, sender, gone.id)
    assert len(busy.received) == len(gone.received) == 1
    later = Delivery.due_at > now() + timedelta(seconds=600)
    assert count(context, Delivery, Delivery.webhook == busy.id, later) == 1


def test_several_workers_deliver_each_once_past_a_slow_receiver(site, context, subscribe):
    slow, quick = subscribe(), subscribe()
    slow.awake.clear()
    site.call("POST", f"{slow.path}/test", 202)
    eventually(lambda: slow.received)
    site.call("POST", f"{quick.path}/test", 202)
    assert settled(site, quick)
    assert deliveries(site, slow)[0]["state"] == "pending"

    sender = Sender(context.settings.webhook_allowed_networks, ssl.create_default_context())
    with context.database.write() as session:
        ids = [f"msg_{quick.id}{number}" for number in range(40)]
        session.add_all(Delivery(id=id, webhook=quick.id, type="test", data={}) for id in ids)

    def work(_):
        while deliver_next(context, sender, quick.id):
            pass

    with ThreadPoolExecutor(3) as workers:
        list(workers.map(work, range(3)))
    assert sorted(one.id for one in settled(site, quick)[1:]) == sorted(ids)


def test_a_dead_workers_attempt_is_taken_over(site, context, subscribe):
    receiver = subscribe()
    lapsed = {"lease": "lost", "attempts": 1, "due_at": now()}
    with context.database.write() as session:
        session.add(Delivery(id=receiver.id, webhook=receiver.id, type="test", data={}, **lapsed))
    assert [one.id for one in settled(site, receiver)] == [receiver.id]


def test_a_rotated_secret_overlaps_and_none_is_shown_again(site, subscribe):
    receiver = subscribe()
    secrets = [receiver.secret]
    for hours in (1, 0):
        body = {"overlap_hours": hours}
        secrets.append(site.call("POST", f"{receiver.path}/rotate", json=body)["secret"])
        site.call("POST", f"{receiver.path}/test", 202)
        settled(site, receiver)
    both, last = receiver.received
    for secret, request in zip(secrets, (both, both, last), strict=True):
        assert Verifier(secret).verify(request.body, request.headers)["type"] == "webhook.test"
    with pytest.raises(WebhookVerificationError):
        Verifier(secrets[1]).verify(last.body, last.headers)
    shown = [site.admin.get(path).text for path in ("/v1/webhooks", receiver.path, "/v1/audit")]
    assert all(receiver.id in text for text in shown)
    assert "whsec_" not in "".join(shown) + site.log_file.read_text()


def test_by_default_loopback_is_refused_and_only_admins_may_ask(server):
    with Receiver() as receiver:
        body = {"url": receiver.url, "model": server.add_model(bundle())}
        assert "loopback" in server.call("POST", "/v1/webhooks", 422, json=body)["detail"]
        for key in (server.new_key("trainer"), server.new_key("admin", models=[body["model"]])):
            assert server.client(key).post("/v1/webhooks", json=body).status_code == 403
            assert server.client(key).get("/v1/webhooks").status_code == 403
