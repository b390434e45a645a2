from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from sqlalchemy import text

from riskline.context import Context
from riskline.database import Database
from riskline.predictions.indexing import index_all, index_some
from riskline.predictions.lookup import find_prediction, search_predictions
from riskline.predictions.rewriting import rewrite_inbox
from riskline.settings import Settings
from tests.server import Server, eventually
from tests.service.customers import RECORD, bundle, customers


def test_a_prediction_reads_the_same_in_both_stages_and_survives_a_crash(new_database, tmp_path):
    with Server(tmp_path / "home", "--no-worker", database_url=new_database()) as server:
        name = server.add_model(bundle())
        server.predict(name, RECORD | {"customer": "early"})
        since = datetime.now(UTC).isoformat()
        messy = RECORD | {"customer": 17, "plan": "PLUS", "spend": None, "tenure": 80}
        [answer] = server.predict(name, messy)["predictions"]
        server.predict(name, RECORD, RECORD | {"customer": "bad", "plan": "gold"}, status=422)
        server.process.kill()
        server.process.wait()
        server.start()

        def read():
            search = f"/v1/models/{name}/predictions"
            return (
                server.call("GET", f"/v1/predictions/{answer['prediction_id']}"),
                server.call("GET", search, params={"id": "17"}),
                server.call("GET", search, params={"since": since}),
                server.call("GET", search, params={"limit": 1, "offset": 2}),
            )

        logged, by_id, recent, oldest = in_inbox = read()
        assert logged["inputs"] == {"tenure": 80, "spend": None, "plan": "plus", "paperless": "Yes"}
        assert (logged["id"], logged["version"], logged["key"]) == ("17", 1, "admin")
        for served in ("probability", "label", "band", "warnings"):
            assert logged[served] == answer[served]
        assert by_id["items"] == [logged]
        refused, _ = recent["items"]
        assert (refused["probability"], refused["inputs"]["plan"]) == (None, "gold")
        assert (oldest["total"], oldest["items"][0]["id"]) == (3, "early")

        context = Context(Settings(**server.settings))
        index_some(context)
        assert read() == in_inbox  # Indexed, and not yet deleted from the inbox.
        index_all(context)
        assert read() == in_inbox
        context.close()
        assert server.predict(name, messy)["predictions"][0]["probability"] == logged["probability"]


def test_large_requests_are_logged_exactly_through_an_erasure_and_a_move(new_database, tmp_path):
    edges = [0, 1, 254, 254.5, 255, 256, 511, -1, 0.25, 2**32 + 7, 1e99, None, "a lot"]
    records = [
        record | {"spend": edges[row % len(edges)]}
        for row, record in enumerate(customers(9_000, seed=3).drop("left").to_dicts())
    ]
    with Server(tmp_path / "home", "--no-worker", database_url=new_database()) as server:
        name = server.add_model(bundle())
        answers = server.predict(name, *records, on_error="skip")["predictions"]
        server.predict(name, *records, on_error="skip")
        context = Context(Settings(**server.settings))
        assert rewrite_inbox(context, records[20]["customer"], lambda entry: [20]) == 2

        def check():
            for row in (*range(20), *range(21, 30), -1):
                logged = find_prediction(context, answers[row]["prediction_id"])
                assert {"customer": logged.id, **logged.inputs} == records[row]
                assert logged.probability == answers[row].get("probability")
            assert search_predictions(context, name, limit=1)[1] == 2 * (len(records) - 1)

        check()
        index_all(context)
        check()
        context.close()


def test_nothing_is_answered_or_refused_without_its_commit(new_database, tmp_path):
    with Server(tmp_path / "home", "--no-worker", database_url=new_database()) as server:
        name, context = server.add_model(bundle()), Context(Settings(**server.settings))
        inputs = [
            {"name": field, "shape": [1], "datatype": "BYTES", "data": [str(value)]}
            for field, value in RECORD.items()
        ]
        requests = 8 * [
            (f"/v1/models/{name}/predict", RECORD),
            (f"/v1/models/{name}/predict", [RECORD]),
            (f"/v1/models/{name}/predict", [RECORD, RECORD]),
            (f"/v1/models/{name}/predict", [RECORD | {"plan": "gold"}]),
            (f"/v2/models/{name}/infer", {"inputs": inputs}),
        ]

        def statuses_after(statement):
            with context.inbox.write() as session:
                session.execute(text(statement))
            with ThreadPoolExecutor(8) as pool:
                sent = [pool.submit(server.admin.post, path, json=body) for path, body in requests]
            return [response.result().status_code for response in sent]

        assert statuses_after("ALTER TABLE inbox RENAME TO away") == 40 * [503]
        assert statuses_after("ALTER TABLE away RENAME TO inbox") == 8 * [200, 200, 200, 422, 200]
        assert server.call("GET", f"/v1/models/{name}/predictions")["total"] == 8 * 6
        context.close()


def test_a_scorer_reads_back_only_what_it_sent(server):
    name = server.add_model(bundle())
    scorer = server.client(server.new_key("scorer"))
    own = scorer.post(f"/v1/models/{name}/predict", json=RECORD).json()["predictions"][0]
    other = server.predict(name, RECORD)["predictions"][0]
    assert scorer.get(f"/v1/predictions/{own['prediction_id']}").status_code == 200
    assert scorer.get(f"/v1/predictions/{other['prediction_id']}").status_code == 404
    assert scorer.get(f"/v1/models/{name}/predictions").json()["total"] == 1
    assert server.call("GET", f"/v1/models/{name}/predictions")["total"] == 2


def test_a_commit_reaches_the_database_file_while_connections_stay_open(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/checkpointed.db")
    with database.write() as session:
        session.execute(text("CREATE TABLE notes (note)"))

    def is_in_the_file():
        with database.write() as session:
            session.execute(text("INSERT INTO notes VALUES ('committed')"))
        return b"committed" in (tmp_path / "checkpointed.db").read_bytes()

    assert eventually(is_in_the_file)


def test_a_log_file_that_a_long_read_has_grown_shrinks_again(tmp_path):
    database, wal = Database(f"sqlite:///{tmp_path}/grown.db", 0), tmp_path / "grown.db-wal"
    with database.write() as session:
        session.execute(text("CREATE TABLE notes (note)"))
    with database.read() as reader:
        reader.execute(text("SELECT * FROM notes")).all()
        with database.write() as session:
            session.execute(text("INSERT INTO notes VALUES (zeroblob(70000000))"))
        grown = wal.stat().st_size
    for _ in range(2):
        with database.write() as session:
            session.execute(text("INSERT INTO notes VALUES ('later')"))
            count = session.scalar(text("SELECT count(*) FROM notes"))
    assert count == 3
    assert wal.stat().st_size <= 64 << 20 < grown
    database.close()
