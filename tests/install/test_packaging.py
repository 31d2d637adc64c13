"""Mulligan as a user installs it: in an environment of its own, away from the checkout."""

import json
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


def build(source, folder):
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=source)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    return build(repository, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def client_wheel(repository, tmp_path_factory):
    return build(repository / "client", tmp_path_factory.mktemp("wheel"))


def files_in(wheel):
    with zipfile.ZipFile(wheel) as built:
        return {name: built.read(name) for name in built.namelist() if ".dist-info/" not in name}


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


@pytest.fixture(scope="module")
def up(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    # A user's own project may well have a package of this name.
    (folder / "apps").mkdir()
    (folder / "apps" / "__init__.py").write_text("raise SystemExit('the wrong apps')")
    with running_up([environment / "mulligan", "up"], folder, "--workers", "1") as running:
        running.folder, running.env["MULLIGAN_URL"] = folder, running.url
        yield running


def oldest_python():
    """3.10, which only the client supports, if this machine has it."""
    for found in (shutil.which("python3.10"), *Path.home().glob(".pyenv/versions/3.10*/bin/python")):
        if found and subprocess.run([found, "-c", ""], capture_output=True).returncode == 0:
            return found
    return sys.executable


def install_from_git(url, target):
    only_it = ["--no-deps", "--no-build-isolation", "--no-compile", "--target", target]
    call(sys.executable, "-m", "pip", "install", "-q", *only_it, url)


def test_installing_from_git_gives_the_same_files_as_the_wheel(repository, wheel, tmp_path):
    install_from_git(f"git+{repository.as_uri()}", tmp_path)
    assert [name for name in files_in(wheel) if not (tmp_path / name).exists()] == []
    assert (tmp_path / "bin" / "mulligan").exists()


def test_the_client_is_the_same_from_git_from_its_wheel_and_in_the_server_s(repository, client_wheel, wheel, tmp_path):
    install_from_git(f"git+{repository.as_uri()}#subdirectory=client", tmp_path)
    files = files_in(client_wheel)
    assert "mulligan/py.typed" in files
    assert files == {name: (tmp_path / name).read_bytes() for name in files}
    assert files == {name: data for name, data in files_in(wheel).items() if name.startswith("mulligan/")}
    [metadata] = tmp_path.glob("*.dist-info")
    assert {Requirement(line).name for line in PathDistribution(metadata).requires} == {"httpx", "platformdirs"}


def test_an_installed_mulligan_runs_a_job_and_serves_styled_pages(environment, up):
    run = [environment / "mulligan", "run", "--", "echo", "installed"]
    assert subprocess.check_output(run, env=up.env, cwd=up.folder, text=True) == "installed\n"
    with httpx.Client(base_url=up.url, follow_redirects=True, trust_env=False) as browser:
        browser.get("/")
        login = {"username": "admin", "password": up.password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post("/login/", data=login)
        assert "echo" in browser.get("/jobs/").text
        pages = [browser.get(path).raise_for_status().text for path in ("/jobs/1/", "/admin/", "/api/docs/")]
        assets = {asset for page in pages for asset in re.findall(r'"(/static/[^"]+)"', page)}
        assert "/static/css/jobs.css" in assets
        assert {browser.get(asset).status_code for asset in assets} == {200}


def test_a_project_with_its_own_django_pandas_and_apps_calls_its_function(client_wheel, up, tmp_path):
    project, python = Path(__file__).with_name("project"), tmp_path / "bin" / "python"
    call(oldest_python(), "-m", "venv", "--without-pip", tmp_path)
    wanted = [client_wheel, "django>=4.2,<4.3", "pandas"]
    call(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", *wanted)
    printed = subprocess.check_output([python, "main.py"], env=up.env, cwd=project, text=True, timeout=120)
    seen = json.loads(printed)
    assert seen["result"] == {"total": 6, "django": [4, 2], "sees_the_server": False}
    assert (seen["totals"], seen["progress"]) == ([0, 1, 3], {"done": 3, "total": 3, "message": "summed"})
    assert seen["raised"] == ["KeyError", "'price'"]
    assert re.search(
        r"main\.py.*mulligan\.JobFailed: .*apps/reports\.py.*KeyError: 'price'\n$", seen["shown"], re.DOTALL
    )
