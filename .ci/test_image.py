"""The Dockerfile's own commands, run without a container engine. Needs root.

Debian's Python stands in for the base image, and a folder for each stage's file system.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.engines import running
from tests.harness import RISKY, Server, eventually
from tests.needs import ROOT

SYSTEM_PATH = "/usr/bin:/bin"


class Image:
    def __init__(self, folder, port):
        """Carry out the Dockerfile with its paths under `folder`, and its port on loopback."""
        self.root, self.stages = folder / "root", folder
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
        text = re.sub(r"(?<=[ =])/(?=\w)", f"{self.root}/", text)
        text = text.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port))
        self.stage = None
        for instruction, argument in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self._carry_out(instruction, argument)

    def _carry_out(self, instruction, argument):
        words = argument.split()
        match instruction:
            case "FROM":
                if self.stage:
                    self.root.rename(self.stages / self.stage)
                self.root.mkdir()
                self.stage = words[-1]
                self.context = {"cwd": self.root, "env": {"PATH": SYSTEM_PATH}}
            case "WORKDIR":
                self.context["cwd"] = Path(argument)
                self.context["cwd"].mkdir(parents=True)
            case "COPY":
                self._copy(words[:-1], self.context["cwd"] / words[-1])
            case "RUN":  # pip needs this machine's settings to reach its index
                env = {**os.environ, **self.context["env"]}
                subprocess.run(argument, shell=True, check=True, **self.context | {"env": env})
            case "ENV":
                pairs = argument.replace("$PATH", SYSTEM_PATH).split()
                self.context["env"] |= dict(pair.split("=") for pair in pairs)
            case "USER":
                user, group = map(int, argument.split(":"))
                self.context |= {"user": user, "group": group, "extra_groups": []}
            case "HEALTHCHECK":
                self.health_check = json.loads(argument.partition("CMD")[2])
            case "CMD":
                self.command = json.loads(argument)
            case _:
                assert instruction in ("EXPOSE", "VOLUME"), f"{instruction} is not rehearsed"

    def _copy(self, sources, target):
        if sources[0].startswith("--from="):
            stage = self.stages / sources[0].removeprefix("--from=")
            shutil.copytree(stage / Path(sources[1]).relative_to(self.root), target, symlinks=True)
            return
        for source in sources:
            assert f"!{source}" in (ROOT / ".dockerignore").read_text().splitlines()
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, target)

    def run(self, *arguments):
        return subprocess.run(arguments, check=False, **self.context).returncode


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="lendkern-image-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def test_the_image_installs_starts_unprivileged_and_keeps_its_models(folder, tmp_path):
    server = Server(tmp_path / "home")
    image = Image(folder, server.port)
    assert image.run("python3", "-c", "import distributed, obstore, psycopg") == 0
    assert image.run(*image.health_check) == 1

    with running(image.command, server.log, **image.context) as server.process:
        eventually(server.is_ready)
        assert image.run(*image.health_check) == 0
        shown_key = re.search(r"lk_\S+", server.log.read_text())[0]
        server.headers["Authorization"] = f"Bearer {shown_key}"
        server.train("retail")
        first = server.score("retail", RISKY)
        assert server.stop() == 0
    assert (image.root / "models/lendkern.db").stat().st_uid != 0

    with running(image.command, server.log, **image.context) as server.process:
        eventually(server.is_ready)
        assert server.score("retail", RISKY)["pd"] == first["pd"]
