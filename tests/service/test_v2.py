"""The Open Inference Protocol, through NVIDIA's own client and through plain requests."""

import gzip
import json
import random

import numpy as np
import polars as pl
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from riskline_models.bundle import write_bundle
from riskline_models.recipe import Recipe
from riskline_models.training.pipeline import train
from tests.service.customers import RECIPE, RECORD, bundle, customers
from tests.shared import shared_file

ROWS = customers(40, seed=5).drop("left").to_dicts()


@pytest.fixture(scope="module")
def model(server):
    return server.add_model(bundle())


@pytest.fixture(scope="module")
def nvidia(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=180) as client:
        yield client


def keyed(server):
    return {"headers": {"Authorization": f"Bearer {server.key}"}}


def triton_inputs(records, floats=np.float64, binary=True):
    inputs = []
    for name in records[0]:
        array = np.array([record[name] for record in records])
        array = array.astype({"U": object, "f": floats}.get(array.dtype.kind, array.dtype))
        tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        inputs.append(tensor.set_data_from_numpy(array, binary_data=binary))
    return inputs


def tensors(record, **changes):
    def tensor(name, value):
        datatype = "BYTES" if isinstance(value, str) else "FP64"
        return {"name": name, "shape": [1], "datatype": datatype, "data": [value]}

    return [tensor(name, value) | changes.get(name, {}) for name, value in record.items()]


def infer(server, model, inputs, status=200, **rest):
    return server.call("POST", f"/v2/models/{model}/infer", status, json={"inputs": inputs, **rest})


def data(reply):
    return {output["name"]: output["data"] for output in reply["outputs"]}


def natively(server, model, records, name="probability", **options):
    return [one[name] for one in server.predict(model, *records, **options)["predictions"]]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("floats", [np.float64, np.float32])
def test_tritonclient_gets_the_native_answers(server, model, nvidia, floats, binary):
    inputs = triton_inputs(ROWS, floats, binary)
    result = nvidia.infer(model, inputs, request_id="r-1", **keyed(server))
    assert result.as_numpy("probability").tolist() == natively(server, model, ROWS)
    assert result.as_numpy("label").tolist() == natively(server, model, ROWS, "label")
    bands = [band.decode() for band in result.as_numpy("band")]
    assert bands == natively(server, model, ROWS, "band")
    response = result.get_response()
    assert [response[key] for key in ("id", "model_name", "model_version")] == ["r-1", model, "1"]


def test_tritonclient_reads_health_and_metadata(server, model, nvidia):
    assert nvidia.is_server_live() and nvidia.is_server_ready()
    assert nvidia.is_model_ready(model, **keyed(server))
    assert nvidia.is_model_ready(model, "1", **keyed(server))
    assert not nvidia.is_model_ready(model, "2", **keyed(server))
    assert not nvidia.is_model_ready(model)
    metadata = nvidia.get_model_metadata(model, **keyed(server))
    assert metadata["versions"] == ["1"]
    types = {tensor["name"]: tensor["datatype"] for tensor in metadata["inputs"]}
    assert types == {"tenure": "FP64", "spend": "FP64", "plan": "BYTES", "paperless": "BYTES"}
    assert [tensor["name"] for tensor in metadata["outputs"]] == ["probability", "label", "band"]
    described = nvidia.get_server_metadata(**keyed(server))
    for ours, name in ((metadata, "model"), (described, "server")):
        sample = shared_file(f"protocol-examples/oip/mlserver-metadata-{name}-response.json")
        assert ours.keys() == json.loads(sample.read_text()).keys()
    with pytest.raises(InferenceServerException, match="are served"):
        nvidia.get_model_config(model, **keyed(server))


def test_chosen_outputs_compression_and_the_log(server, model, nvidia):
    outputs = [
        triton.InferRequestedOutput("reasons"),
        triton.InferRequestedOutput("prediction_id", binary_data=False),
        triton.InferRequestedOutput("probability"),
    ]
    inputs = triton_inputs(ROWS[:2], np.float32)
    for compression in ("gzip", "deflate"):
        result = nvidia.infer(
            model, inputs, "1", outputs, request_compression_algorithm=compression, **keyed(server)
        )
        assert result.as_numpy("band") is None
        assert result.as_numpy("reasons")[0].decode().count(" | ") == 2
        logged = server.call("GET", f"/v1/predictions/{result.as_numpy('prediction_id')[1]}")
        assert (logged["source"], logged["id"]) == ("v2", ROWS[1]["customer"])
        assert logged["probability"] == result.as_numpy("probability")[1]
        assert logged["inputs"]["spend"] == ROWS[1]["spend"]


@pytest.mark.parametrize("binary", [True, False])
def test_nan_is_a_gap_with_a_warning(server, model, nvidia, binary):
    inputs = triton_inputs([RECORD, RECORD | {"spend": np.nan}], np.float32, binary)
    result = nvidia.infer(model, inputs, **keyed(server))
    expected = natively(server, model, [RECORD, RECORD | {"spend": None}])
    assert result.as_numpy("probability").tolist() == expected
    assert result.get_response()["parameters"]["warnings"].startswith("Record 1: spend is empty")


def test_fp32_keeps_a_level_and_refuses_a_rounded_id(server, nvidia):
    prices = {"basic": "29.85", "plus": "56.95", "family": "0.1"}
    table = customers().with_columns(pl.col("plan").replace(prices))
    recipe = Recipe(**RECIPE, fields={"plan": {"type": "level"}})
    name = server.add_model(write_bundle(train(table, recipe).model))
    records = [RECORD | {"plan": float(price)} for price in prices.values()]
    expected = natively(server, name, records)
    assert len(set(expected)) == 3
    for binary in (True, False):
        result = nvidia.infer(name, triton_inputs(records, np.float32, binary), **keyed(server))
        assert result.as_numpy("probability").tolist() == expected
    for id, floats in ((123456789.0, np.float32), (2.0**53 + 2, np.float64)):
        long_id = triton_inputs([records[0] | {"customer": id}], floats)
        with pytest.raises(InferenceServerException, match=r"more digits than FP\d\d keeps"):
            nvidia.infer(name, long_id, **keyed(server))


def test_a_parameter_counts_in_any_spelling(server, model):
    inputs = tensors({name: value for name, value in RECORD.items() if name != "spend"})
    infer(server, model, inputs, 400, parameters={"priority": 1})
    infer(server, model, inputs, parameters={"allowMissing": True, "priority": 1})


@pytest.mark.parametrize("kind", ["uint8", "uint64", "int16", "int32", "float16"])
def test_each_kind_of_number(server, model, nvidia, kind):
    record = RECORD | {"tenure": np.dtype(kind).type(12), "paperless": True}
    result = nvidia.infer(model, triton_inputs([record], np.float16), **keyed(server))
    assert result.as_numpy("probability").tolist() == natively(server, model, [RECORD])


def test_the_pandas_codec(server, model):
    def column(name, datatype, cells, content_type=None):
        parameters = content_type and {"content_type": content_type}
        tensor = {"name": name, "shape": [2, 1], "datatype": datatype, "data": cells}
        return tensor | {"parameters": parameters}

    inputs = [
        column("tenure", "INT64", [[12], [30]]),
        column("spend", "FP32", [55.123456789, None]),
        column("plan", "BYTES", ["basic", "plus"], "str"),
        column("paperless", "BYTES", ["null", '"No"'], "pd_json"),
    ]
    reply = infer(server, model, inputs, parameters={"content_type": "pd"}, id=None, outputs=None)
    records = [
        RECORD | {"spend": 55.123456789, "paperless": None},
        {"tenure": 30, "spend": None, "plan": "plus", "paperless": "No"},
    ]
    assert data(reply)["probability"] == natively(server, model, records)
    assert reply["parameters"]["content_type"] == "pd"


def test_an_absent_input_is_refused_unless_allowed(server, model):
    partial = {name: value for name, value in RECORD.items() if name != "paperless"}
    assert "paperless is missing" in infer(server, model, tensors(partial), 400)["error"]
    reply = infer(server, model, tensors(partial), parameters={"allow_missing": True})
    assert data(reply)["probability"] == natively(server, model, [partial], allow_missing=True)


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"data": ["weekly"]}, 400, 'Record 0: plan must be one of "basic"'),
        ({"data": [["basic", "plus"]]}, 400, "plan must be one of"),
        ({"data": ["basic", "plus"]}, 400, "must have 1 values"),
        ({"data": None}, 400, "must have 1 values"),
        ({"shape": [2], "data": ["basic", "plus"]}, 400, "has the shape [2]"),
        ({"name": "spend"}, 400, "given twice"),
        ({"datatype": "STRING"}, 400, "unknown datatype"),
        ({"parameters": {"content_type": "base64"}}, 400, "content_type"),
        ({"parameters": {"content_type": "pd_json"}}, 400, "must be JSON"),
        ({"parameters": {"binary_data_size": 9}}, 400, "UTF-8 texts"),
    ],
)
def test_a_bad_tensor_is_named(server, model, change, status, words):
    refusal = infer(server, model, tensors(RECORD, plan=change), status)
    assert list(refusal) == ["error"]
    assert words in refusal["error"] and "weekly" not in refusal["error"]


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ("request", "one input for each field"),
        ("request-with-output", "the outputs are probability"),
        ("request-invalid-datatype", "unknown datatype"),
        ("response", "no inference request"),
    ],
)
def test_mlservers_samples_are_refused_clearly(server, model, sample, words):
    body = shared_file(f"protocol-examples/oip/mlserver-inference-{sample}.json").read_bytes()
    assert words in server.call("POST", f"/v2/models/{model}/infer", 400, content=body)["error"]


def test_keys_names_and_limits(server, model):
    body, path = {"inputs": tensors(RECORD)}, f"/v2/models/{model}/infer"
    keys = {401: None, 403: server.new_key("viewer"), 200: server.new_key("scorer", models=[model])}
    for status, key in keys.items():
        answer = server.client(key).post(path, json=body)
        assert (answer.status_code, "error" in answer.json()) == (status, status != 200)
    limited = server.client(keys[200])
    assert limited.post("/v2/models/churn/infer", json=body).status_code == 403
    assert list(limited.get("/v2/models/churn").json()) == ["error"]
    for elsewhere in ("nobody", f"{model}/versions/9", f"{model}/versions/v1", "%00"):
        assert list(infer(server, elsewhere, body["inputs"], 404)) == ["error"]
    many = tensors(RECORD, tenure={"shape": [10_001]})
    assert "at most 10,000 records" in infer(server, model, many, 413)["error"]
    packed = {"content": gzip.compress(bytes(33 << 20)), "headers": {"Content-Encoding": "gzip"}}
    assert "larger than the limit" in server.call("POST", path, 413, **packed)["error"]


def test_a_binary_body_of_the_wrong_length_is_never_scored(server, model):
    body, size = triton.InferenceServerClient.generate_request_body(triton_inputs(ROWS[:3]))
    chance = random.Random(0)
    cuts = [(body[: chance.randrange(len(body))], size) for _ in range(15)]
    cuts += [(body[:-1], size), (body + b"\0", size), (body, size + 1), (body, -1), (body, "x")]
    for content, header in cuts:
        headers = {"Inference-Header-Content-Length": str(header)}
        path = f"/v2/models/{model}/infer"
        assert server.call("POST", path, 400, content=content, headers=headers)["error"]
