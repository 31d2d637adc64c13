"""A Django site with Mulligan's backend and `mulligan django`. What the site's code sees is in its scenarios.py."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.cluster import MULLIGAN, Cluster, clean_environment, mulligan
from tests.support.servers import free_port

pytestmark = pytest.mark.slow

SITE = Path(__file__).with_name("django_site")
CLIENT = Path(__file__).parents[2] / "client"
SCENARIOS = re.findall(r"^def test_(\w+)", (SITE / "scenarios.py").read_text(), re.MULTILINE)


def python_with_django_6(folder):
    names = [f"python3.{minor}" for minor in range(12, 16)]
    from_pyenv = [path for name in names for path in Path.home().glob(f".pyenv/versions/*/bin/{name}")]
    for found in filter(None, (*map(shutil.which, names), *from_pyenv)):
        if subprocess.run([found, "-m", "venv", "--without-pip", folder], capture_output=True).returncode == 0:
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "--no-compile"]
            subprocess.run([*pip, "django>=6,<7", "httpx", "platformdirs"], check=True)
            (next(folder.glob("lib/*/site-packages")) / "client.pth").write_text(str(CLIENT))
            return str(folder / "bin/python")
    return pytest.skip("Django 6 needs Python 3.12 or newer.")


@pytest.fixture(scope="module")
def server(seed):
    with Cluster(seed) as made:
        made.api.patch("policies/global/", {"values": {"quarantine.enabled": False}})
        made.submitter = mulligan(made.env, "token", "create", "--user", "site", "--role", "submitter").stdout.strip()
        yield made


def environment(server, folder, **options):
    options = {"url": server.url, "token": server.submitter, "project": "shop"} | options
    return server.worker_env | {"SITE_FOLDER": str(folder), "SITE_OPTIONS": json.dumps(options)}


@pytest.fixture(scope="module", params=["backport", "django-6"])
def site(request, server, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("site")
    python = sys.executable if name == "backport" else python_with_django_6(folder / "venv")
    (folder / "ledger").touch()
    env = environment(server, folder, project=name, modules=["shop.named"])
    server.spawn(name, [*MULLIGAN, "django", "--workdir", SITE, "--python", python, "-c", "1", "--name", name], env)
    env |= {"DJANGO_SETTINGS_MODULE": "config.settings", "SITE_URL": server.url, "SITE_OPERATOR": server.seed.token}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, SITE / "scenarios.py"], env=env, **pipes) as process:
        with server.watched():
            server.await_worker(name)
        yield SimpleNamespace(name=name, process=process)
    server.kill(name)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_a_site(server, site, scenario):
    with server.watched():
        print(f"test_{scenario}", file=site.process.stdin, flush=True)
        if failure := json.loads(site.process.stdout.readline()):
            pytest.fail(failure, pytrace=False)


def manage(folder, options, *arguments):
    env = clean_environment(MULLIGAN_DATA_DIR=str(folder), SITE_FOLDER=str(folder), SITE_OPTIONS=json.dumps(options))
    return subprocess.run([sys.executable, SITE / "manage.py", *arguments], env=env, capture_output=True, text=True)


def test_the_system_checks_name_every_bad_option(tmp_path):
    checked = manage(tmp_path, {"URL": "", "url": "mulligan:8000", "token": "secret", "modules": "shop"}, "check")
    assert checked.returncode == 1
    assert checked.stderr.count("mulligan.E001") == 4
    for said in ('needs "project"', 'Did you mean "url"?', '"url" must be like http://', '["modules"] must be a list'):
        assert said in checked.stderr
    assert "secret" not in checked.stderr


def test_a_site_with_no_server_and_no_token_passes_its_checks_and_cannot_enqueue(tmp_path):
    options = {"project": "shop", "url": f"http://127.0.0.1:{free_port()}", "patience": 0}
    checked = manage(tmp_path, options, "check")
    assert (checked.returncode, "mulligan.W001" in checked.stderr) == (0, True)
    enqueued = manage(tmp_path, options, "shell", "-c", "from shop.tasks import echo; echo.enqueue()")
    assert f"Unreachable: Cannot reach Mulligan at {options['url']}" in enqueued.stderr


@pytest.mark.parametrize(
    ("flags", "options", "said"),
    [
        ([], {}, "There is no manage.py"),
        (["--workdir", SITE, "--settings", "config.nothing"], {}, "No module named 'config.nothing'"),
        (["--workdir", SITE], {"project": ""}, '["project"] must be'),
        (["--workdir", SITE, "--backend", "other"], {}, "Those that do: default."),
    ],
)
def test_a_worker_that_cannot_start_says_why(server, tmp_path, flags, options, said):
    env = environment(server, tmp_path, **options)
    command = [*MULLIGAN, "django", "--python", sys.executable, *flags]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert said in done.stderr


def test_a_worker_serves_the_queues_that_it_is_given_and_points_out_a_slip(server, tmp_path):
    flags = ["--settings", "config.settings", "-Q", "default,mial", "--python", sys.executable, "--name", "chosen"]
    server.spawn("chosen", [*MULLIGAN, "django", "--workdir", SITE, *flags], environment(server, tmp_path))
    worker = server.await_worker("chosen")
    server.kill("chosen")
    assert (worker["queues"], worker["labels"]) == (["default", "mial"], {"django.project": "shop"})
    assert 'Did you mean "mail"?' in server.output_of("chosen")
