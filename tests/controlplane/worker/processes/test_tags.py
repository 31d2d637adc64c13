import os
import resource
import subprocess

import pytest

from controlplane.worker.processes import tags


def refuse(*arguments):
    raise PermissionError


@pytest.mark.parametrize("is_another_user_s", [False, True])
def test_a_tag_is_read_while_its_process_lives(home, monkeypatch, is_another_user_s):
    if is_another_user_s:
        monkeypatch.setattr(resource, "prlimit", refuse)
    marker = home.result_file(7)
    with tags.starting(marker):
        program = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with program:
        assert (tags.read(program.pid), tags.read(os.getpid())) == (tags.of(marker).start, 0)
    assert tags.read(program.pid) == 0
