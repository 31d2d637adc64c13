"""Mulligan as a user installs it: in an environment of its own, away from the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from tests.support.cluster import clean_environment
from tests.support.servers import require
from tests.support.up import running_up

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(400)


def call(*command, cwd=None):
    subprocess.run(command, cwd=cwd, env=clean_environment(), check=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed, so that what is installed is what is being tested."""
    git, copy = require("git", package="git"), tmp_path_factory.mktemp("source") / "mulligan"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv", ".*cache", "__pycache__"))
    call(git, "init", "-q", cwd=copy)
    call(git, "add", ".", cwd=copy)
    call(git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=repository)
    [built] = folder.glob("*.whl")
    return built


def needed_by(requirements, extras=("",)):
    for requirement in map(Requirement, requirements or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras):
            found = distribution(requirement.name)
            yield found
            yield from needed_by(found.requires, ("", *requirement.extras))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    """With just what the wheel says that it needs. That is linked from here, to spare installing it again."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    [packages] = folder.glob("lib/*/site-packages")
    [metadata] = [entry for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info")]
    has_redis = shutil.which("redis-server") or shutil.which("valkey-server")
    for needed in needed_by(PathDistribution(metadata).requires, ("",) if has_redis else ("", "embedded")):
        for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(needed.locate_file(top))
    call(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "-q", "--no-index", wheel)
    return folder / "bin"


def test_installing_from_git_gives_the_same_files_as_the_wheel(repository, wheel, tmp_path):
    only_it = ["--no-deps", "--no-build-isolation", "--no-compile", "--target", tmp_path]
    call(sys.executable, "-m", "pip", "install", "-q", *only_it, f"git+{repository.as_uri()}")
    with zipfile.ZipFile(wheel) as built:
        assert [name for name in built.namelist() if not (tmp_path / name).exists()] == []
    assert (tmp_path / "bin" / "mulligan").exists()


def test_an_installed_mulligan_runs_a_job_and_serves_styled_pages(environment, tmp_path):
    # A user's own project may well have a package of this name.
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps" / "__init__.py").write_text("raise SystemExit('the wrong apps')")
    with running_up([environment / "mulligan", "up"], tmp_path, "--workers", "1") as up:
        run = [environment / "mulligan", "run", "--", "echo", "installed"]
        assert subprocess.check_output(run, env=up.env, cwd=tmp_path, text=True) == "installed\n"
        with httpx.Client(base_url=up.url, follow_redirects=True, trust_env=False) as browser:
            browser.get("/")
            login = {"username": "admin", "password": up.password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            browser.post("/login/", data=login)
            assert "echo" in browser.get("/jobs/").text
            pages = [browser.get(path).raise_for_status().text for path in ("/jobs/1/", "/admin/", "/api/docs/")]
            assets = {asset for page in pages for asset in re.findall(r'"(/static/[^"]+)"', page)}
            assert "/static/css/jobs.css" in assets
            assert {browser.get(asset).status_code for asset in assets} == {200}
