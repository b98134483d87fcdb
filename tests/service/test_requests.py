"""What the service answers, and what it refuses."""

import json

import pytest
from open_inference.openapi import InferenceRequest, RequestInput
from open_inference.openapi.client import OpenInferenceClient
from service.network import LOADS, TRAFFIC, serving, setup_in
from typer.testing import CliRunner

from celltide.cli import app
from celltide.service.guard import MOST_BODY_BYTES
from celltide.service.setup import Current

INFER = "/v2/models/celltide/infer"
TOKEN = "a-token-of-enough-length"


def test_a_cells_forecast_is_the_rows_that_the_command_writes(client, ten_days, tmp_path):
    words = [ten_days / "in", "--model", ten_days / "model", "--level", 80]
    CliRunner().invoke(app, ["forecast", *map(str, words), "--out", str(tmp_path / "f.jsonl")])
    written = [json.loads(line) for line in (tmp_path / "f.jsonl").read_text().splitlines()]
    for cell in LOADS:
        own = [row for row in written if row["unique_id"] == cell]
        assert client.get("/v1/forecast", params={"cell": cell}).json() == own != []
    assert client.get("/v1/forecast", params={"cell": list(LOADS)}).json() == written
    unknown = client.get("/v1/forecast?cell=7")
    assert (unknown.status_code, unknown.json()) == (404, {"error": "there is no cell '7'"})


def test_advice_and_alerts_are_served(client):
    [window] = client.get("/v1/schedule").json()["windows"]
    assert (window["cell"], window["cover"], window["start"][11:16]) == ("007", "macro", "01:00")
    [alert] = client.get("/v1/alerts").json()
    assert (alert["unique_id"], alert["start"]) == ("a/b ?&", "2026-01-14T12:00:00")
    assert client.get("/v1/alerts?cell=007").json() == []


def test_every_route_in_the_openapi_document_answers(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {"/", "/metrics", "/v1/forecast", "/v1/schedule", "/v2"} <= paths.keys()
    for path in (path for path, methods in paths.items() if "get" in methods):
        assert client.get(path.format(model_name="celltide") + "?cell=007").status_code == 200


def tensor(name, data, datatype="BYTES"):
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data}


def test_a_name_that_is_no_unicode_is_an_unknown_cell(client):
    body = json.dumps({"inputs": [tensor("unique_id", ["\ud800"])]})
    assert client.post(INFER, content=body).status_code == 404


def test_a_damaged_model_is_not_the_fault_of_the_request(folder):
    (folder / "model" / "model.json").write_text("{")
    history = [tensor("unique_id", ["a"]), tensor("ds", ["2026-01-01"]), tensor("y", [1], "FP64")]
    with serving(Current(setup_in(folder))) as client:
        assert client.post(INFER, json={"inputs": history}).status_code == 503


def test_a_client_of_the_open_inference_protocol_gets_forecasts(client):
    theirs = OpenInferenceClient(base_url=str(client.base_url), httpx_client=client)
    theirs.check_server_liveness()
    theirs.check_server_readiness()
    theirs.check_model_readiness("celltide")
    assert theirs.read_server_metadata().name == "celltide"
    described = [output.name for output in theirs.read_model_metadata("celltide").outputs]

    def infer(*tensors):
        request = InferenceRequest(id="7", inputs=[RequestInput(**each) for each in tensors])
        answer = theirs.model_infer("celltide", request=request)
        assert answer.id == "7" and [output.name for output in answer.outputs] == described
        return {output.name: output.data.__root__ for output in answer.outputs}

    rows = client.get("/v1/forecast?cell=macro").json()
    assert infer(tensor("unique_id", ["macro"]))["celltide"] == [row["celltide"] for row in rows]

    history = TRAFFIC.filter(unique_id="macro")
    brought = infer(
        tensor("unique_id", ["new"] * len(history)),
        tensor("ds", [time.isoformat() for time in history["ds"]]),
        tensor("y", (1000 * history["y"]).to_list(), "FP64"),
    )
    assert brought["ds"][20] == "2026-01-17T20:00:00"
    assert brought["celltide"][20] == pytest.approx(1000 * 9 * 160, rel=0.1)


FAR_APART = ["1970-01-01T00:00", "1970-01-01T00:01", "2026-01-01T00:00"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("none", "body.inputs"),
        ([tensor("y", [1])], "must include unique_id"),
        ([tensor("unique_id", ["a"]), tensor("y", [1, 2])], "same length"),
        ([tensor("unique_id", ["a"]), tensor("y", [{}])], "must hold numbers"),
        ([tensor("unique_id", ["a"]), tensor("ds", ["soon"])], "ISO 8601"),
        ([tensor("unique_id", ["a"] * 3), tensor("ds", FAR_APART)], "may span"),
        ([tensor("unique_id", list(map(str, range(1001))))], "1,000 cells"),
    ],
)
def test_a_wrong_inference_request_is_named(client, inputs, message):
    answer = client.post(INFER, json={"inputs": inputs})
    assert answer.status_code == 400 and message in answer.json()["error"]


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(client):
    body = b" " * (MOST_BODY_BYTES + 1)
    for content in (body, iter([body])):
        assert client.post(INFER, content=content).status_code == 413


def test_without_a_token_it_answers_only_to_localhost(client):
    hosts = {"localhost:80": 200, "[::1]:80": 200, "127.0.0.1": 200, "page.example:80": 403}
    for host, status in hosts.items():
        assert client.get("/v1/status", headers={"Host": host}).status_code == status


def test_with_a_token_only_the_health_checks_are_open(keeper):
    with serving(keeper, TOKEN) as client:
        for path in ("/", "/metrics", "/openapi.json", "/v1/status", "/v2"):
            for wrong in ("", "Bearer", f"Bearer {TOKEN[:-1]}", "Basic !", TOKEN):
                assert client.get(path, headers={"Authorization": wrong}).status_code == 401
        assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
        assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
        assert client.get("/v2/health/ready").status_code == 200
