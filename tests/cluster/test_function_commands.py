"""Functions and objects from the terminal."""

import json
import os
import subprocess
import sys
import venv

import pytest

from tests.support.cluster import MULLIGAN, Job, mulligan

CODE = """
import sys

def show(**given):
    print("working", end="")
    return {"given": given, "prefix": sys.prefix}

def fail():
    raise ValueError("no good")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shown.py").write_text(CODE)
    return tmp_path


def result_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_run_calls_a_function_in_the_users_environment(cluster, project):
    venv.create(project / "env", symlinks=True)
    env = cluster.env | {"VIRTUAL_ENV": str(project / "env")}
    done = mulligan(env, "run", "shown:show", "n=3", "zip=01234", "--retries", "0", cwd=project)
    assert done.stdout.startswith("working\n")
    assert result_of(done) == {"given": {"n": 3, "zip": "01234"}, "prefix": str(project / "env")}

    (project / "shown.py").write_text(CODE.replace('"given"', '"edited since"'))
    done = mulligan(env, "run", "--python", sys.executable, "--", "shown:show", cwd=project)
    assert result_of(done) == {"edited since": {}, "prefix": sys.prefix}

    done = subprocess.run(
        [*MULLIGAN, "run", "shown:fail"], env=env, cwd=project, capture_output=True, text=True, timeout=90
    )
    assert (done.returncode, done.stdout, "no good" in done.stderr) == (1, "", True)


def test_run_still_takes_a_program_with_a_colon_in_its_name(cluster, project):
    (project / "db:migrate").touch(0o755)
    on_path = cluster.env | {"PATH": f"{project}{os.pathsep}{cluster.env['PATH']}"}
    for env, dashes in ((cluster.env, ["--"]), (on_path, [])):
        done = mulligan(env, "run", "-d", "--not-before", "2999-01-01", *dashes, "db:migrate", "--all")
        assert Job(cluster, int(done.stdout)).read()["params"] == {"argv": ["db:migrate", "--all"]}
    (project / "tools").mkdir()
    (project / "tools/db.py").touch()
    for mistaken in ("tools/db.py:migrate", "tools.db.migrate"):
        refused = mulligan(cluster.env, "run", mistaken, cwd=project)
        assert (refused.returncode, 'Give "tools.db:migrate".' in refused.stderr) == (2, True)


def test_a_file_registers_a_function_whose_driver_adds_typed_items(cluster, project):
    (project / "rows.csv").write_text("n,zip\n1,01234\n2,12345\n")
    (project / "apps.yaml").write_text(f"""
    apps:
      - {{name: shown, function: "shown:show", cwd: {project}}}
      - {{name: rows, command: [mulligan, task, add, dry=true, --each, rows.csv], cwd: {project}}}
    """)
    assert mulligan(cluster.env, "apply", project / "apps.yaml").returncode == 0
    exported = {app["name"]: app for app in json.loads(mulligan(cluster.env, "export", "--json").stdout)["apps"]}
    assert (set(exported["shown"]), set(exported["rows"])) == ({"name", "function", "cwd"}, {"name", "command", "cwd"})

    done = mulligan(cluster.env, "submit", "shown", "opts=[0.5]", "--open", "--driver", "rows", "--wait")
    assert [task["result"]["given"] for task in cluster.api.all(f"jobs/{int(done.stdout)}/tasks/")] == [
        {"opts": [0.5], "dry": True, "n": 1, "zip": "01234"},
        {"opts": [0.5], "dry": True, "n": 2, "zip": "12345"},
    ]
