"""Tries `trainer serve` with the real clients of Triton, KServe and Prometheus. .ci/clients runs it.

The answers must equal ONNX Runtime's own, for the model that the server starts from and for the one that it exports.
"""

import asyncio
import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any

import kserve
import numpy as np
import onnxruntime
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families

MODELS = Path(__file__).parent.parent / "models"
DIGITS = np.loadtxt(MODELS / "digits.csv", delimiter=",", skiprows=1, dtype=np.float32)
PIXELS, LABELS = DIGITS[:, :64], DIGITS[:, 64].astype(int)


def assert_answers(model: Path, got: Any) -> None:
    want = onnxruntime.InferenceSession(model).run(None, {"input": PIXELS[: len(got)]})[0]
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def triton_infer(client: Any, rows: Any, binary: bool = True, **options: Any) -> Any:
    pixels = triton.InferInput("input", list(rows.shape), "FP32")
    return client.infer("digits", [pixels.set_data_from_numpy(rows, binary_data=binary)], **options)


def check_triton(client: Any) -> None:
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("digits")
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("digits")["inputs"] == [{"name": "input", "datatype": "FP32", "shape": [-1, 64]}]
    cases: list[dict[str, Any]] = [
        {},
        {"binary": False},
        {"outputs": [triton.InferRequestedOutput("logits", binary_data=False)]},
        {"outputs": [triton.InferRequestedOutput("logits")], "priority": 1, "timeout": 1000000},
        {"request_compression_algorithm": "gzip", "response_compression_algorithm": "gzip"},
        {"request_compression_algorithm": "deflate"},
        {"request_id": "again"},
        {"request_id": "again"},
    ]
    for options in cases:
        assert_answers(MODELS / "digits_mlp.onnx", triton_infer(client, PIXELS[:3], **options).as_numpy("logits"))
    with np.testing.assert_raises_regex(triton.InferenceServerException, r"400.*63"):
        triton_infer(client, PIXELS[:3, :63])


async def check_kserve(url: str) -> None:
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "digits")
    for binary in True, False:
        for outputs in None, {"binary_data_output": True}:
            pixels = kserve.InferInput("input", [3, 64], "FP32")
            pixels.set_data_from_numpy(PIXELS[:3], binary_data=binary)
            request = kserve.InferRequest("digits", [pixels], parameters=outputs)
            response = await client.infer(url, request, model_name="digits")
            assert_answers(MODELS / "digits_mlp.onnx", response.outputs[0].as_numpy())
    await client.close()


def fetch(url: str, body: object = None) -> str:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, data, timeout=60) as response:
        return response.read().decode()


def check_feedback_and_metrics(client: Any, url: str) -> None:
    right = 0
    for start in range(0, 600, 4):
        answer = triton_infer(client, PIXELS[start : start + 4], request_id=f"rows-{start}")
        labels = LABELS[start : start + 4]
        right += int((answer.as_numpy("logits").argmax(axis=1) == labels).sum())
        fetch(f"{url}/v2/models/digits/feedback", {"id": answer.get_response()["id"], "target": labels.tolist()})
    assert right > 300, f"only {right} of 600 answers were right"

    families = {family.name: family for family in text_string_to_metric_families(fetch(f"{url}/metrics"))}

    def sample(name: str, suffix: str = "", **labels: str) -> float:
        samples = families[f"onnxtrain_{name}"].samples
        [value] = [s.value for s in samples if s.name == f"onnxtrain_{name}{suffix}" and s.labels == labels]
        return value

    assert sample("examples") == sample("scored", "_total") == 600
    assert abs(sample("score", metric="accuracy", window="total") - right / 600) < 1e-9
    assert sample("request_duration_seconds", "_bucket", route="feedback", code="200", le="+Inf") == 150


def main() -> None:
    trainer, run = sys.argv[1:]
    settings = ["--set", f"run.dir={run}", "--set", "serve.name=digits"]
    command = [trainer, "serve", str(MODELS / "drift.yaml"), "--listen", "127.0.0.1:0", *settings]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                print(line, end="", file=sys.stderr)
                if found := re.search(r"listening on (http://(\S+))", line):
                    break
            else:
                sys.exit("the server did not start")
            client = triton.InferenceServerClient(found[2])
            check_triton(client)
            asyncio.run(check_kserve(found[1]))
            check_feedback_and_metrics(client, found[1])
            learned = triton_infer(client, PIXELS[:50]).as_numpy("logits")
            client.close()
        finally:
            server.terminate()
        assert server.wait() == 0, server.stderr.read()
    assert_answers(Path(run) / "model.onnx", learned)
    print("the clients of Triton, KServe and Prometheus all work")


if __name__ == "__main__":
    main()
