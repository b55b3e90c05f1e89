import json
import socket
import threading
from http.client import HTTPConnection

import pytest
import uvicorn

from examples import serve
from hf_sslre import Predictor, extract_triples


@pytest.fixture(scope="module")
def call(finding_model):
    server = uvicorn.Server(uvicorn.Config(serve.create_app(Predictor(finding_model)), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, thread = listener.getsockname()[1], threading.Thread(target=server.run, args=([listener],))
        thread.start()

        def call(path, body=None, **headers):
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            headers = {"Content-Type": "application/json"} | headers
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
            with connection.getresponse() as response:
                return response.status, json.load(response)

        yield call
        server.should_exit = True
        thread.join()


def test_it_is_healthy_and_extracts(call, finding_model):
    assert call("/health")[1]["status"] == "ok"
    expected = list(extract_triples(finding_model, ["ada founded ben ."]))
    assert expected
    assert call("/extract", {"text": "ada founded ben ."}) == (200, {"triples": expected})
    assert call("/extract", {"text": "ada founded ben .", "names": ["ada"]}) == (200, {"triples": []})


@pytest.mark.parametrize("body", [{"sentence": "x"}, {"text": "x", "names": "a"}, {"text": "x", "threshold": 2}])
def test_a_request_must_follow_the_schema(call, body):
    assert call("/extract", body)[0] == 422


def test_a_large_request_is_refused_before_it_is_read(call):
    assert call("/extract", {"text": "x"}, **{"Content-Length": str(serve.MAX_BYTES + 1)})[0] == 413
