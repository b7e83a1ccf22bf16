"""The README's commands and calls, as they are written.

Installing is the part that needs a package index; `.ci/` runs that.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import needs
from tests.engines import running
from tests.harness import Server, as_csv, eventually, loans, ok

README = (needs.ROOT / "README.md").read_text()
SERVE, _, FIRST_CALL, OWN_CALLS, OWN_COMMANDS = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)


@pytest.mark.slow
def test_the_readme_works_as_written(tmp_path):
    needs.program("curl")
    (tmp_path / ".venv").symlink_to(Path(sys.executable).parents[1])
    rows = [{**row, "bad": int(row["status"] == "default"), "status": None} for row in loans()]
    (tmp_path / "loans.csv").write_bytes(as_csv(rows))
    (tmp_path / "applicants.csv").write_bytes(as_csv(rows[:5]))
    server = Server(tmp_path / "models", admin_key=None)
    del server.env["LENDKERN_HOME"]
    serve = [*SERVE.split("&&")[-1].split(), "--port", str(server.port)]

    with running(serve, server.log, cwd=tmp_path, env=server.env) as server.process:
        eventually(server.is_ready)
        printed = server.log.read_text()
        key = re.search(r"admin key.*\s+(\S+)", printed)[1]

        def run(script):
            shell = ["sh", "-ec", script.replace(":8000", f":{server.port}")]
            return subprocess.check_output(shell, cwd=tmp_path, env=server.env | {"KEY": key})

        shown = json.loads(re.search(r"```json\n(.*?)```", README, re.DOTALL)[1])
        for call in (FIRST_CALL, re.search("^curl .*", printed, re.MULTILINE)[0]):
            reply = json.loads(run(call))
            for field in ("decision", "grade", "pd", "pd_12m"):
                assert reply[field] == pytest.approx(shown[field], abs=0.02)
            assert reply["reasons"][0]["text"] == shown["reasons"][0]["text"]
        assert run(OWN_CALLS).count(b'"decision_id"') == 5
        run(OWN_COMMANDS)
        assert len((tmp_path / "decisions.csv").read_text().splitlines()) == 6
        server.headers["Authorization"] = f"Bearer {key}"
        assert len(ok(server.get("/v1/models/retail"))["versions"]) == 2


@pytest.mark.parametrize(
    "page",
    sorted([*needs.ROOT.glob("*.md"), *needs.ROOT.glob("docs/*.md")]),
    ids=lambda page: page.name,
)
def test_links_between_pages_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
