import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
_MIGRATE = """
import riskline.startup
assert riskline.startup.__file__.startswith({folder!r})
riskline.startup.open_context()
"""


def test_the_wheel_holds_every_file_and_migrates_outside_the_checkout(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {
        path.relative_to(ROOT / folder).as_posix()
        for folder in ("app", "models", "migrations")
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    environment = {"PYTHONPATH": str(tmp_path / "site"), "RISKLINE_HOME": str(tmp_path / "home")}
    program = _MIGRATE.format(folder=str(tmp_path))
    subprocess.run([sys.executable, "-c", program], env=environment, cwd=tmp_path, check=True)
    assert (tmp_path / "home" / "registry.db").exists()


def test_a_server_that_only_scores_loads_no_training_libraries(tmp_path):
    program = (
        "import sys; from riskline import api, startup; startup.open_context();"
        "api.create_application(); print({'sklearn', 'polars', 'pandas'} & set(sys.modules))"
    )
    environment = {"RISKLINE_HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"set()\n"


def test_every_dependency_is_locked_at_a_version_that_the_wheel_allows():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [Requirement(line.rstrip(" \\")) for line in lines if line[:1].isalpha()]
    for text in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        wanted = Requirement(text)
        locked = [
            str(pin.specifier).removeprefix("==")
            for pin in pins
            if canonicalize_name(pin.name) == canonicalize_name(wanted.name)
        ]
        assert locked, wanted
        assert all(version in wanted.specifier for version in locked), wanted
        assert wanted.specifier or wanted.name == "tzdata", wanted
