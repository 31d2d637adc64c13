"""One attempt passes nothing on to the next in its process: no output, no settings and nothing that runs."""

import pytest

from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("prelude", ["", "kept = open('jobs.py')"], ids=["fork", "interpreter"])
def test_output_of_every_origin_goes_to_its_own_attempt(project, prelude):
    project.write(f"""
        import ctypes, logging
        {prelude}
        print("importing")
        def work(n):
            print("print", n, end=" ")
            ctypes.CDLL(None).printf(b"C %d ", n)
            os.system(f"printf 'child {{n}}'")
            logging.getLogger("app").info("logged %s", n)
    """)
    first, second = project.call({"n": 1}), project.call({"n": 2})
    assert (first.stdout, first.stderr) == ("importing\nprint 1 C 1 child 1", "INFO app: logged 1\n")
    assert (second.stdout, second.stderr) == ("print 2 C 2 child 2", "INFO app: logged 2\n")


def test_the_app_s_own_logging_setup_is_used(project):
    project.write("""
        import logging
        logging.basicConfig(level="WARNING", format="<%(message)s>", stream=sys.stdout)
        def work(): logging.info("hidden"), logging.warning("shown")
    """)
    assert [(report.stdout, report.stderr) for report in (project.call(), project.call())] == [("<shown>\n", "")] * 2


def test_what_a_call_changes_in_its_process_is_put_back(project, tmp_path):
    project.write("""
        import contextvars, signal
        os.environ["LOADED"] = "at import"
        user = contextvars.ContextVar("user", default=None)
        def work():
            print("visible")
            seen = [os.getpid(), os.getcwd(), [os.environ.get(name) for name in ("MODE", "LOADED", "NEW")]]
            seen += [os.umask(0o777) == 0o777, user.get()]
            seen += [signal.alarm(600), signal.signal(signal.SIGTERM, signal.SIG_IGN)]
            os.chdir("/"), os.environ.update(MODE="changed", NEW="1"), os.environ.pop("LOADED"), user.set("ada")
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.stdout = open(os.devnull, "w")
            return seen
    """)
    first, second = (project.call(env={"MODE": "fast"}) for _ in range(2))
    assert second.result == first.result
    assert (second.result[1:], second.stdout) == (
        [str(tmp_path), ["fast", "at import", None], False, None, 0, 0],
        "visible\n",
    )


def test_each_environment_and_folder_has_its_own_import(project, tmp_path):
    project.write("MODE = os.environ['MODE']\ndef work(): return MODE")
    assert [project.call(env={"MODE": mode}).result for mode in "abab"] == list("abab")
    assert len(project.imports) == 2


def test_a_closed_output_costs_the_process_and_not_the_next_log(project):
    project.write("def work(): print('said'), sys.stdout.close()")
    assert [project.call().stdout for _ in range(2)] == ["said\n"] * 2


@pytest.mark.parametrize(("daemon", "said"), [(True, 'threads running ("ticker")'), (False, "still busy after")])
def test_a_thread_that_is_left_printing_ends_with_its_attempt(project, daemon, said):
    project.write(f"""
        def tick():
            while True:
                print("tick"), time.sleep(0.001)
        def work(leave):
            threading.Thread(target=tick, name="ticker", daemon={daemon}).start() if leave else time.sleep(0.05)
            return os.getpid()
    """)
    first = project.call({"leave": True}, terms={"exit_grace": 0})
    assert (first.outcome, said in first.detail, is_alive(first.result)) == ("succeeded", True, False)
    assert project.call({"leave": False}).stdout == ""


def test_a_thread_may_finish_its_work_within_the_exit_grace(project):
    project.write("def work(): threading.Timer(0.1, print, ['late']).start()")
    report = project.call(terms={"exit_grace": 60})
    assert (report.stdout, report.detail) == ("late\n", "")


def test_an_idle_thread_pool_and_a_library_s_thread_keep_the_process_warm(project):
    project.write("""
        import functools, queue
        from concurrent.futures import ThreadPoolExecutor
        @functools.cache
        def pool():
            threading.Thread(target=queue.Queue().get, daemon=True).start()
            return ThreadPoolExecutor(2)
        def work(): return list(pool().map(lambda _: os.getpid(), range(4)))[0]
    """)
    assert len({project.call().result for _ in range(50)}) == 1


def test_coroutines_share_a_loop_but_their_tasks_are_cancelled(project):
    project.write("""
        import asyncio
        async def tick():
            try:
                await asyncio.sleep(600)
            finally:
                print("cancelled")
        async def work():
            task = asyncio.create_task(tick())
            await asyncio.sleep(0)
            return os.getpid(), id(asyncio.get_running_loop())
    """)
    first, second = project.call(), project.call()
    assert (first.result, first.stdout, second.stdout) == (second.result, "cancelled\n", "cancelled\n")


def test_a_daemon_that_is_left_is_stopped_before_the_attempt_ends(project):
    project.write("def work(): return int(subprocess.getoutput('setsid env -i sleep 600 >/dev/null 2>&1 & echo $!'))")
    report = project.call(terms={"exit_grace": 0})
    assert (report.outcome, is_alive(report.result), "had to be stopped" in report.detail) == ("succeeded", False, True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_function_can_use_multiprocessing(project, method):
    project.write("""
        import multiprocessing
        def square(n): return n * n
        def work(method):
            with multiprocessing.get_context(method).Pool(2) as pool:
                return pool.map(square, range(4))
    """)
    report = project.call({"method": method})
    assert (report.result, report.detail, report.stderr) == ([0, 1, 4, 9], "", "")


def test_a_forked_child_that_returns_does_not_answer_for_its_parent(project):
    project.write("""
        def work():
            return os.waitpid(pid, 0)[1] if (pid := os.fork()) else "child"
    """)
    assert [project.call().result for _ in range(2)] == [0, 0]


def test_what_the_import_started_lives_as_long_as_its_process(project):
    project.write("""
        helper = subprocess.Popen(["sleep", "600"])
        def work(): return helper.pid
    """)
    helper = project.call().result
    assert (project.call().result, is_alive(helper)) == (helper, True)
    project.executor.pool.renew()
    until(lambda: not is_alive(helper), "the helper to end")


def test_a_child_process_sees_the_present_attempt_s_variables(project):
    project.write("def work(): return subprocess.getoutput('echo $MULLIGAN_JOB_ID')")
    assert [project.call().result for _ in range(2)] == ["1", "2"]


@pytest.mark.parametrize(
    "statement",
    [
        "timer = threading.Timer(0.2, speak); timer.daemon = True; timer.start()",
        "asyncio.get_running_loop().call_later(0.2, speak)",
        "pool.submit(time.sleep, 0.2), pool.submit(speak), time.sleep(0.05)",
    ],
)
def test_work_that_is_put_off_does_not_run_in_the_next_attempt(project, statement):
    project.write(f"""
        import asyncio, concurrent.futures
        pool = concurrent.futures.ThreadPoolExecutor(1)
        def speak(): print("late")
        async def work(first):
            if first:
                {statement}
            else:
                await asyncio.sleep(0.4)
    """)
    assert (project.call({"first": True}).outcome, project.call({"first": False}).stdout) == ("succeeded", "")


@pytest.mark.parametrize(
    "source",
    [
        "out = open('out', 'a'); out.write('.')\ndef work(): out.write('x')",
        "kept = {}\ndef work(): kept.update(kept=kept, out=open('out', 'a')), kept['out'].write('.x')",
        "import atexit; batch = ['.']; atexit.register(lambda: print(*batch, sep='', end='', file=open('out', 'a')))\n"
        "def work(): batch.append('x')",
    ],
)
def test_what_a_process_has_buffered_is_written_once_when_it_ends(project, source):
    project.write(source)
    project.call(terms={"max_attempts": 1})
    assert (project.folder / "out").read_text() == ".x"
