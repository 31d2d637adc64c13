import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from controlplane.worker import scratch
from controlplane.worker.scratch import ScratchCleaner
from tests.support.waiting import until

pytestmark = pytest.mark.slow

MESS = """
import os, sys
os.chdir(sys.argv[1])
os.symlink(sys.argv[2], "link")
for number in range(2000):
    open(f"file-{number}", "w").close()
for _ in range(1500):  # deeper than Python recurses, and than a path may be long
    os.mkdir("deep")
    os.chdir("deep")
    os.chmod("..", 0o500)
os.chmod(".", 0)
"""


def is_empty(home):
    return not [*home.scratch.iterdir(), *home.path.glob("trash/*")]


def test_each_attempt_has_an_empty_folder_that_is_gone_when_it_has_ended(run, project, heard, home):
    project.write("""
        from mulligan import current_task
        def work():
            found = os.listdir(folder := current_task().scratch)
            (folder / "file").touch()
            return str(folder), found
    """)
    (first, in_first), (second, in_second) = project.call().result, project.call().result
    assert (first != second, in_first, in_second) == (True, [], [])
    assert run('cd "$MULLIGAN_SCRATCH" && [ -z "$(ls)" ] && touch file && kill -9 $$', number=9).signal == "SIGKILL"
    assert not list(home.scratch.iterdir())
    until(lambda: is_empty(home), "the trash to be emptied")


def test_a_program_s_untouched_folder_serves_the_next(run, home):
    run("true", number=1)
    assert run('[ "${MULLIGAN_SCRATCH##*/}" = 1 ] && touch "$MULLIGAN_SCRATCH/file"', number=2).outcome == "succeeded"
    assert not list(home.scratch.iterdir())


@pytest.mark.parametrize(
    "touch",
    ["open('file', 'w').close(); os.unlink('file')", "os.chmod('.', 0o500)", "os.rmdir(os.getcwd())"],
)
def test_a_warm_process_keeps_its_folder_only_while_nothing_touches_it(project, home, touch):
    project.write(f"""
        def work(does=""):
            os.chdir(folder := os.environ["MULLIGAN_SCRATCH"])
            found = os.listdir()
            if does == "touch":
                {touch}
            elif does == "exit":
                os._exit(0)
            return folder, found
    """)
    first = project.call().result
    assert project.call({"does": "touch"}).result == first
    assert not list(home.scratch.iterdir())
    second, _ = project.call().result
    Path(second, "late").touch()
    third, found = project.call().result
    assert (len({first[0], second, third}), found) == (3, [])
    project.call({"does": "exit"})
    until(lambda: is_empty(home), "the folders to go")


def test_a_folder_goes_whatever_it_holds_and_no_link_is_followed():
    """As another user than root, whom no permission would stop."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        script = f"""
import os, sys
from pathlib import Path
from controlplane.worker import scratch
if not os.geteuid(): os.setuid(65534); import ctypes; ctypes.CDLL(None).prctl(4, 1)
os.makedirs(sys.argv[1]); os.mkdir(sys.argv[2]); Path(sys.argv[2], "file").touch(); os.chmod(sys.argv[2], 0o500)
{MESS}
os.chdir("/")
scratch.discard_all(Path({name!r}))
sys.exit(scratch.empty_trash(Path({name!r}, "trash")))
"""
        subprocess.run(
            [sys.executable, "-c", f"import ctypes{script}", folder / "scratch/1", folder / "kept"], check=True
        )
        assert sorted(str(path.relative_to(folder)) for path in folder.rglob("*")) == [
            *("kept", "kept/file", "scratch", "trash")
        ]
        assert (folder / "kept").stat().st_mode & 0o777 == 0o500


def test_a_folder_that_the_program_replaced_with_a_link_goes_without_its_target(run, home, tmp_path):
    (tmp_path / "kept").touch()
    run(f'rmdir "$MULLIGAN_SCRATCH"; ln -s {tmp_path} "$MULLIGAN_SCRATCH"')
    until(lambda: is_empty(home), "the trash to be emptied")
    assert (tmp_path / "kept").exists()


def test_what_an_earlier_start_left_is_removed(home):
    for part in (scratch.SCRATCH, scratch.TRASH):
        os.makedirs(home.path / part / "1/left")  # noqa: PTH103
    cleaner = ScratchCleaner(home.path)
    until(lambda: is_empty(home), "the trash to be emptied")
    cleaner.close()
