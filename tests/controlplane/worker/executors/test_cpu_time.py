"""Each program burns a known amount of CPU time, so a busy machine changes nothing."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.wire.messages import AttemptLimits
from tests.support.waiting import until

pytestmark = pytest.mark.slow

BURN = """
import time
def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until: pass
"""


def burner(then=""):
    return f"{sys.executable} -uIS -c '{BURN}burn(0.3); {then}'"


def about(seconds):
    return pytest.approx(seconds + 0.1, abs=0.125)


def test_children_count_and_sleep_does_not(run):
    assert run(f"{burner()} & {burner('time.sleep(0.5)')}; wait").cpu_seconds == about(0.6)


def test_a_child_that_outlives_the_program_counts(run):
    script = f"{burner()}; {burner('print(); time.sleep(600)')} > up & until [ -s up ]; do sleep 0.1; done"
    assert run(script).cpu_seconds == about(0.6)


@pytest.mark.parametrize("trap", ["", "trap '' TERM;"])
def test_children_that_are_stopped_with_the_program_count(run, heard, trap):
    stop, child = threading.Event(), burner("print(1); time.sleep(600)")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, f"{trap} {child} & {child}; wait", stop, AttemptLimits(kill_grace=0.1))
        try:
            until(lambda: heard.text().count("1") == 2, "both children")
        finally:
            stop.set()
    assert running.result().cpu_seconds == about(0.6)


@pytest.mark.parametrize("prelude", ["", "import socket; pair = socket.socketpair()"], ids=["forked", "not forked"])
def test_a_function_is_charged_its_own_share_of_a_warm_process(project, prelude):
    project.write(f"""{prelude}{BURN}burn(0.3)
def work(seconds=0, child=None, crash=False):
    burn(seconds)
    if child: subprocess.run(child, shell=True)
    if crash: os.kill(os.getpid(), 9)
""")
    assert project.call().cpu_seconds >= 0.3  # with the import
    calls = [{"seconds": 0.3}, {}, {"child": burner()}, {"seconds": 0.3, "crash": True}]
    assert [project.call(params).cpu_seconds for params in calls] == [about(0.3), about(0), about(0.3), about(0.3)]
