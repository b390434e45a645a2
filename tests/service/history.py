"""Predictions made in the past, which no request can produce."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime

from riskline.context import Context
from riskline.predictions.entries import create_entry, first_id_at
from riskline.predictions.inbox import append_now
from riskline.settings import Settings
from riskline_models.bundle import read_bundle
from tests.service.customers import bundle


@contextmanager
def context_of(server):
    context = Context(Settings(**server.settings))
    try:
        yield context
    finally:
        context.close()


def days_ago(days):
    return datetime.fromtimestamp(time.time() - days * 86_400, UTC).isoformat()


def log_earlier(server, name, frames_by_days_ago, source="api"):
    """Log tables as scored by `bundle()`, and return each one's prediction ids."""
    model, ids = read_bundle(bundle()), {}
    with context_of(server) as context:
        for days, frame in frames_by_days_ago.items():
            encoded = model.encoder.encode_frame(frame)
            entry = create_entry(name, 1, "admin", source, encoded, model.score(encoded))
            moment = first_id_at(time.time() - days * 86_400)
            entry.id = moment + entry.id[len(moment) :]
            append_now(context, entry)
            ids[days] = entry.prediction_ids()
    return ids


def monitoring(server, name, **query):
    return server.call("GET", f"/v1/models/{name}/monitoring", params={"wait": True, **query})


def report(server, name, *outcomes, status=200, **body):
    body = {"outcomes": outcomes, **body}
    return server.call("POST", f"/v1/models/{name}/outcomes", status, json=body)


def set_policy(server, name, **policy):
    return server.call("PUT", f"/v1/models/{name}/outcomes/policy", json=policy)
