"""The manual's shell examples run as they are written, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server import RISKLINE, Server
from tests.shared import require

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_FAILING_CURL = 'curl() { command curl --noproxy "*" --fail-with-body "$@"; }\nset -eo pipefail\n'


def shell_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def follow(tmp_path_factory):
    """Run a script in a reader's checkout, against a server of its own."""
    for program in ("bash", "curl", "jq"):
        require(shutil.which(program), program)
    folder = tmp_path_factory.mktemp("reader")
    (folder / "examples").symlink_to(ROOT / "examples")
    with Server(folder / ".riskline") as server:
        path = f"{RISKLINE.parent}:{server.environment['PATH']}"
        environment = server.environment | {"HOME": str(folder), "PATH": path}
        environment |= {"RISKLINE_URL": server.url, "RISKLINE_KEY": server.key}

        def follow(blocks):
            script = _FAILING_CURL + "\n".join(blocks).replace("http://127.0.0.1:8000", server.url)
            run = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
            done = subprocess.run(["bash", "-c", script], **run, timeout=300)
            assert done.returncode == 0, done.stdout[-2_000:] + done.stderr
            return done.stdout

        follow.folder = folder
        yield follow


def test_the_readme_and_the_api_page(follow):
    _install, first, training = shell_blocks("README.md")
    assert json.loads(follow([first]))["predictions"][0]["reasons"][0]["field"] == "babies"
    printed = follow([first, training, *shell_blocks("docs/api.md")])
    assert '{"model":"churn","version":2,' in printed
    assert '"id": "p-17"' in printed
    assert len((follow.folder / "scores.csv").read_text().splitlines()) == 7_044


@pytest.mark.parametrize("page", ["docs/crm.md"])
def test_a_guide(follow, page):
    assert "probability" in follow(shell_blocks(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
