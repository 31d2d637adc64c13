import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import MULLIGAN
from tests.support.up import running_up
from tests.support.waiting import until

SHOP = Path(__file__).parents[2] / "examples" / "shop"


def test_the_shop_s_readme_works_as_written(tmp_path_factory):
    start, order, shorten, receipt = re.findall(r"```\w+\n(.*?)\n```", (SHOP / "README.md").read_text(), re.DOTALL)
    home = tmp_path_factory.mktemp("shop")  # also stands for the clone; short, since a socket's path must be
    (home / "examples").symlink_to(SHOP.parent)
    (home / ".venv").symlink_to(sys.prefix)
    # scripts/run would first install into the environment that these tests run in.
    start = start.replace("scripts/run", f"exec {shlex.join(MULLIGAN)} up") + ' "$@"'

    def terminal(script):
        return ["bash", "-ec", f"export HOME={home}; unset MULLIGAN_DATA_DIR XDG_DATA_HOME\n{script}", "bash"]

    with running_up(terminal(start), home, data=".local/share/mulligan") as up:
        command = terminal(order.replace("\n", "\nexec "))
        with subprocess.Popen(command, env=up.env, cwd=home, stdout=subprocess.PIPE, text=True) as ordering:
            try:
                until(lambda: up.api.all("jobs/?app=orders.tasks.charge&state=backoff"), "the retry to wait")
                subprocess.run(terminal(shorten), env=up.env, cwd=home, check=True)
                assert ordering.communicate(timeout=30)[0].splitlines()[-1] == receipt
            finally:
                ordering.kill()


def test_nothing_in_the_shop_knows_of_mulligan():
    sources = list(SHOP.rglob("*.py"))
    assert sources
    assert [path for path in sources if "mulligan" in path.read_text().lower()] == []
