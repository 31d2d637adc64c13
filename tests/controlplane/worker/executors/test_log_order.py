"""Each way of running an attempt records the order of its output."""

import sys

import pytest

from controlplane.wire import log_order
from controlplane.worker.options import read_options
from tests.support.servers import require

pytestmark = pytest.mark.slow

# It goes on only once the worker has read each write, which makes the order certain.
SOURCE = """
import array, fcntl, os, termios, time

def work():
    for stream, text in ((2, b"a\\n"), (1, b"key hun"), (2, b"b\\n"), (1, b"ter2\\n"), (2, b"c\\n")):
        os.write(stream, text)
        while fcntl.ioctl(stream, termios.FIONREAD, unread := array.array("i", [0])) or unread[0]:
            time.sleep(0.001)
        time.sleep(0.02)
"""


@pytest.fixture(params=[False, True], ids=["plain", "sandbox"])
def options(tmp_path, request):
    if request.param:
        require("bwrap", package="bubblewrap")
    return read_options(name="w", slots=2, workdir=str(tmp_path), sandbox=request.param)


@pytest.mark.parametrize("is_function", [False, True])
def test_the_order_is_recorded_and_a_secret_with_other_output_between_its_halves_is_masked(
    run, project, heard, monkeypatch, is_function
):
    monkeypatch.setenv("KEY", "hunter2")
    project.write(SOURCE)
    if is_function:
        project.call(pass_env=["KEY"])
    else:
        run([sys.executable, "-c", f"{SOURCE}\nwork()"], pass_env=["KEY"])
    heard.text()
    placed = {}
    for chunk in heard.chunks:
        marks = log_order.unpack(chunk.offset, chunk.order)
        for offset, byte in enumerate(chunk.data, chunk.offset):
            placed[offset + max(mark for mark in marks if mark[0] <= offset)[1]] = byte
    assert bytes(placed[position] for position in range(len(placed))) == b"a\nkey b\n***\nc\n"
