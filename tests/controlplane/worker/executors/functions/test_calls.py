"""What a function is given, and what comes of its return, its exception or its death."""

import shutil
import subprocess
import sys
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_it_gets_keyword_arguments_and_returns_its_result(project, kind):
    project.write(f"{kind} work(a, **others): return [a, others]")
    report = project.call({"a": None, "b c": {"é": [1.5]}})
    assert (report.outcome, report.result, report.detail) == ("succeeded", [None, {"b c": {"é": [1.5]}}], "")
    assert report.ready_after is not None


def test_a_method_of_a_class_is_found(project):
    project.write("class Tools:\n    add = staticmethod(lambda a: a + 1)")
    assert project.call({"a": 1}, target="jobs:Tools.add").result == 2


def test_another_interpreter_sees_its_own_packages_and_none_of_the_worker_s(project, tmp_path):
    venv.create(tmp_path / "env")
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps/mine.py").touch()
    project.write("""
        from importlib.util import find_spec
        def work(names): return [name for name in names if find_spec(name)]
    """)
    names = ["apps.mine", "controlplane", "django", "msgspec", "mulligan", "psutil", "calls", "start", "runner"]
    assert project.call({"names": names}, python="env/bin/python").result == ["apps.mine"]


def pythons(*versions):
    found = [shutil.which(f"python{version}") for version in versions]
    found += [str(path) for v in versions for path in Path.home().glob(f".pyenv/versions/{v}.*/bin/python")]
    return [path for path in found if path and not subprocess.run([path, "-V"], capture_output=True).returncode]


@pytest.mark.parametrize("python", [sys.executable, *pythons("3.10", "3.12", "3.13", "3.14")])
def test_each_installed_python_that_is_new_enough_works(project, python):
    project.write("async def work(n): return 1 / n")
    good, bad = (project.call({"n": n}, python=python) for n in (2, 0))
    assert (good.result, good.stderr, bad.exception.classes[0]) == (0.5, "", "ZeroDivisionError")


def test_a_python_that_is_too_old_is_named(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info, sys.version = (3, 9), '3.9.2 (main)'")
    report = project.call(python=sys.executable, env={"PYTHONPATH": str(tmp_path)})
    assert (report.outcome, report.detail.endswith("Python is 3.9.2, and functions need 3.10 or newer.")) == (
        "launch_error",
        True,
    )


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"python": "/no/python"}, "There is no program /no/python"), ({"cwd": "/no/folder"}, "Cannot enter the folder")],
)
def test_a_missing_python_or_folder_is_a_launch_error(project, fields, said):
    report = project.call(**fields)
    assert (report.outcome, said in report.detail) == ("launch_error", True)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("import no_such_thing", "ModuleNotFoundError", "No module named 'no_such_thing'"),
        ("def work(:", "SyntaxError", "jobs.py"),
        ("def worc(): pass", "ImportError", "Module jobs has no function work. Did you mean worc?"),
        ("work = 3", "TypeError", "jobs:work is of type int, and cannot be called."),
    ],
)
def test_a_failed_import_is_an_exception_before_readiness_and_is_not_remembered(project, source, kind, message):
    project.write(source)
    report = project.call()
    assert (report.outcome, report.ready_after, report.exception.classes[0]) == ("exception", None, kind)
    assert message in report.exception.message
    assert message in report.stderr
    project.write("def work(): return 'mended'")
    assert project.call().result == "mended"


def test_an_import_is_limited_by_the_init_timeout_and_not_by_the_timeout(project):
    project.write("time.sleep(600)")
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: project.call(terms={"init_timeout": 0.6, "timeout": 0.01}), range(3)))
    assert {(report.outcome, report.ready_after) for report in reports} == {("init_timeout", None)}
    assert not any(map(is_alive, project.imports))


def test_an_exception_has_its_classes_and_the_innermost_place_in_the_app_s_code(project):
    project.write("""
        import json
        def parse(text): return json.loads(text)
        def work(): parse("{")
    """)
    report = project.call()
    raised = report.exception
    assert raised.classes == ["json.decoder.JSONDecodeError", "ValueError", "Exception", "BaseException"]
    assert (report.outcome, raised.place, raised.action) == ("exception", "jobs.py:8 in parse", "")
    assert raised.traceback == report.stderr
    assert raised.traceback.splitlines()[1].endswith("line 9, in work")


def test_an_exception_s_text_is_masked_storable_and_bounded(project, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    project.write(r"def work(): raise ValueError('\0\udc80' + os.environ['KEY'] * 10_000)")
    raised = project.call(pass_env=["KEY"]).exception
    assert set(raised.message) == set("\ufffd?*. ")
    assert (len(raised.message), len(raised.traceback), "hunt" in raised.traceback) == (2000, 16384, False)


def test_retry_and_fail_say_what_the_code_asks_for(project):
    project.write("""
        import mulligan
        def work(again): raise mulligan.Retry(after=30) if again else mulligan.Fail("bad input")
    """)
    retry, fail = (project.call({"again": again}).exception for again in (True, False))
    assert (retry.action, retry.after, fail.action, fail.message) == ("retry", 30, "fail", "bad input")


@pytest.mark.parametrize(
    ("returned", "said"),
    [
        ("{'rows': [1, {2}]}", "result['rows'][1] is of type set"),
        ("[float('nan')]", "result[0] is nan"),
        ("{(1, 2): 3}", "result has a key of type tuple"),
        ("(x for x in [])", "result is of type generator"),
        ("(x := []).append(x) or x", "result[0] contains itself"),
        (r"{'a': '\0'}", "a: The text holds a NUL"),
        (r"'\udc80'", "half of a surrogate pair"),
        ("'x' * (2**20 - 1)", "too large: 1,048,577 bytes of JSON, and the limit is 1 MiB"),
    ],
)
def test_a_result_that_cannot_be_stored_fails_the_attempt_and_says_why(project, returned, said):
    project.write(f"def work(): return {returned}")
    report = project.call()
    assert (report.outcome, report.result, report.exception.classes[0]) == ("exception", None, "InvalidResult")
    assert said in report.exception.message


def test_a_result_may_have_one_mib_in_any_alphabet(project):
    project.write("def work(): return 'é' * (2**19 - 1)")
    assert project.call().result == "é" * (2**19 - 1)


def test_the_task_api_speaks_for_the_present_attempt(project):
    project.write("""
        from mulligan import current_task
        def work(quiet=False):
            if not quiet:
                current_task().set_result(current_task().job_id)
                current_task().progress(3, 4, "nearly")
                current_task().ready()
    """)
    reports = [project.call({"quiet": quiet}, ready="notify") for quiet in (False, False, True)]
    assert [report.result for report in reports] == [1, 2, None]
    assert [report.ready_after is None for report in reports] == [False, False, True]
    assert [report.work_done and report.work_done.done for report in reports] == [3, 3, None]


def test_progress_is_reported_while_it_runs(project, heard):
    project.write("""
        import mulligan
        def work():
            mulligan.current_task().progress(1, 2)
            time.sleep(600)
    """)
    with ThreadPoolExecutor() as pool:
        pool.submit(project.call, stop=(stop := threading.Event()))
        try:
            work = until(lambda: heard.starts and heard.starts[-1].work_done, "progress")
        finally:
            stop.set()
    assert (work.done, work.total) == (1, 2)


DAEMON = "subprocess.run('setsid env -i sleep 600 & echo $!', shell=True)"


@pytest.mark.parametrize("prelude", ["", "kept = open('jobs.py')"], ids=["fork", "interpreter"])
@pytest.mark.parametrize(
    ("statement", "fields", "ending"),
    [
        ("import ctypes; ctypes.string_at(0)", {}, ("signal", None, "SIGSEGV")),
        ("os._exit(0)", {}, ("exit", 0, "")),
        ("os._exit(7)", {}, ("exit", 7, "")),
        ("time.sleep(600)", {"terms": {"timeout": 0.3}}, ("timeout", None, "SIGTERM")),
        ("held = b'x' * 2**27; time.sleep(600)", {"memory": 2**26}, ("memory", None, "SIGKILL")),
    ],
)
def test_a_death_costs_one_process_and_one_attempt_and_leaves_nothing(project, prelude, statement, fields, ending):
    project.write(f"""
        {prelude}
        def work(die=False, gate=None):
            if die:
                print(os.getpid())
                {DAEMON}
                {statement}
            while gate and not os.path.exists(gate):
                open("waiting", "w").close()
                time.sleep(0.02)
            return "alive"
    """)
    with ThreadPoolExecutor() as pool:
        bystander = pool.submit(project.call, {"gate": "go"})
        until((project.folder / "waiting").exists, "the bystander")
        report = project.call({"die": True}, **fields | {"terms": {"exit_grace": 0} | fields.get("terms", {})})
        (project.folder / "go").touch()
    assert (report.outcome, report.exit_code, report.signal) == ending
    assert [is_alive(int(pid)) for pid in report.stdout.split()] == [False, False]
    assert (bystander.result().result, project.call().result) == ("alive", "alive")


def test_a_segfault_leaves_a_traceback_in_the_log(project):
    project.write("import ctypes\ndef work(): ctypes.string_at(0)")
    assert 'jobs.py", line 7 in work' in project.call().stderr


@pytest.mark.parametrize(("code", "ending"), [(None, ("succeeded", 0)), (3, ("exit", 3)), ("why", ("exit", 1))])
def test_sys_exit_means_what_it_does_in_a_program(project, code, ending):
    project.write("def work(code): sys.exit(code)")
    report = project.call({"code": code})
    assert (report.outcome, report.exit_code) == ending


def test_a_function_that_handles_sigterm_may_finish_its_work(project, heard):
    project.write("""
        import signal
        def work():
            stopping = threading.Event()
            signal.signal(signal.SIGTERM, lambda *_: stopping.set())
            print("ready")
            stopping.wait()
            print("flushed")
    """)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.call, stop=(stop := threading.Event()), ready={"output": "ready"})
        until(lambda: heard.starts and heard.starts[-1].ready_after, "readiness")
        stop.set()
    assert (running.result().outcome, running.result().stdout, running.result().detail) == (
        "stopped",
        "ready\nflushed\n",
        "",
    )


def test_the_guardian_kills_an_exclusive_call_when_the_lease_ends_and_spares_idle_processes(project, guardian):
    project.write("""
        def work(wait=False):
            open("waiting" if wait else "done", "w").close()
            time.sleep(600 * wait)
            return os.getpid()
    """)
    idle = project.call(app="other", terms={"exclusive": True}).result
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.call, {"wait": True}, terms={"exclusive": True})
        until((project.folder / "waiting").exists, "the call")
        guardian.extend_lease(0)
    assert (running.result().signal, is_alive(idle)) == ("SIGKILL", True)


@pytest.mark.parametrize("secret", ['hun"ter2\\word', "hun'ter2\\wörd", "hun'ter\"2\nword"])
def test_a_secret_is_masked_as_repr_writes_it(project, monkeypatch, secret):
    monkeypatch.setenv("KEY", secret)
    project.write("def work(): {}[os.environ['KEY'], os.environb[b'KEY']]")
    report = project.call(pass_env=["KEY"])
    assert ("hun" in report.exception.message, "hun" in report.stderr) == (False, False)


def test_the_runner_s_own_imports_hide_no_module_of_the_user_s(project, tmp_path):
    (tmp_path / "resource").mkdir()
    (tmp_path / "resource/__init__.py").write_text("def work(): return 'mine'")
    assert project.call(target="resource:work").result == "mine"


def test_a_ready_line_from_the_import_counts_for_later_attempts_too(project):
    project.write("print('model loaded')\ndef work(): time.sleep(0.05)")
    assert [project.call(ready={"output": "loaded"}).ready_after is None for _ in range(2)] == [False, False]
