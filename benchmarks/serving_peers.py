"""The peers: a FastAPI endpoint that only validates, and MLServer with a scikit-learn SVC."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from fastapi import FastAPI
from pydantic import create_model

from benchmarks.serving_load import Target
from tests.harness import eventually, free_port

MLSERVER_PACKAGES = ("mlserver", "mlserver-sklearn", "uvloop==0.21.0", "pandas<3")

# Runs in MLServer's environment, so that its own scikit-learn writes the pickle.
_FIT = """
import sys, joblib, pandas
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

X = pandas.read_csv(sys.argv[1], keep_default_na=False)
y, text = X.pop("bad"), list(X.select_dtypes(object))
encode = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), text), remainder=StandardScaler()
)
joblib.dump(make_pipeline(encode, SVC()).fit(X, y), sys.argv[2])
"""


def bare_app() -> FastAPI:
    example = json.loads(os.environ["EXAMPLE"])
    shape = create_model("Applicant", **{name: type(value) for name, value in example.items()})
    app = FastAPI()

    @app.post("/score")
    async def score(applicant: shape) -> dict[str, float]:
        return {"pd": 0.5}

    return app


@contextmanager
def bare(applicants: list[dict]) -> Iterator[Target]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"{__name__}:bare_app", "--factory"]
    command += ["--port", str(port), "--no-access-log", "--no-server-header"]
    url = f"http://127.0.0.1:{port}"
    with _running(command, {"EXAMPLE": json.dumps(applicants[0])}, f"{url}/docs") as pid:
        yield Target(f"{url}/score", pid, applicants, {})


def install_mlserver(environment: Path) -> None:
    """MLServer pins older libraries than ours, so it has an environment of its own."""
    if not (environment / "bin/mlserver").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "-q", *MLSERVER_PACKAGES], check=True)


@contextmanager
def mlserver(
    environment: Path, folder: Path, data: Path, applicants: list[dict], batching: bool
) -> Iterator[Target]:
    folder.mkdir()
    subprocess.run([environment / "bin/python", "-c", _FIT, data, folder / "m.joblib"], check=True)
    port = free_port()
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "debug": False}
    server |= {"metrics_endpoint": None, "parallel_workers": 0}
    model = {"name": "german", "implementation": "mlserver_sklearn.SKLearnModel"}
    model |= {"parameters": {"uri": "./m.joblib"}}
    if batching:
        model |= {"max_batch_size": 16, "max_batch_time": 0.005}
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model))
    bodies = [{**as_tensors(row), "parameters": {"content_type": "pd"}} for row in applicants]
    url = f"http://127.0.0.1:{port}/v2/models/german"
    command = [environment / "bin/mlserver", "start", folder]
    with _running(command, {}, f"{url}/ready", folder) as pid:
        yield Target(f"{url}/infer", pid, bodies, {})


def as_tensors(applicant: dict) -> dict:
    text = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    return {
        "inputs": [
            {"name": name, "shape": [1], "data": [value]}
            | (text if isinstance(value, str) else {"datatype": "FP64"})
            for name, value in applicant.items()
        ]
    }


@contextmanager
def _running(command: list, env: dict, probe: str, folder: Path | None = None) -> Iterator[int]:
    def is_ready() -> bool:
        if process.poll() is not None:
            raise SystemExit(f"This did not start: {' '.join(map(str, command))}")
        try:
            return httpx.get(probe, trust_env=False).is_success
        except httpx.TransportError:
            return False

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | env, cwd=folder, **quiet) as process:
        try:
            eventually(is_ready)
            yield process.pid
        finally:
            process.kill()
