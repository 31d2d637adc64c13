import json
import re
import subprocess
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil

from tests.support.cluster import Api, clean_environment
from tests.support.servers import free_port
from tests.support.waiting import is_alive, until


@contextmanager
def running_up(command, folder, *flags, data="data"):
    """`mulligan up` as a new user starts it. On leaving, it is stopped and must leave no process behind."""
    env = clean_environment(MULLIGAN_DATA_DIR=str(folder / data))
    url, log = f"http://127.0.0.1:{(port := free_port())}", folder / "up.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port), *flags], env=env, cwd=folder, stdout=output, stderr=output
        )
    family = []
    try:
        until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, "the banner", 150)
        assert process.poll() is None
        family = psutil.Process(process.pid).children(recursive=True)
        token = json.loads((folder / data / "local.json").read_text())["token"]
        password = re.search(r"admin, password (\S+)", log.read_text())
        api = Api(url, token)
        with closing(api.http):
            yield SimpleNamespace(
                url=url,
                api=api,
                token=token,
                password=password and password[1],
                env=env,
                process=process,
                family=family,
            )
    finally:
        process.terminate()
        process.wait(60)
        print(log.read_text())
    until(lambda: not any(is_alive(child.pid) for child in family), "every child to end")
    assert "Traceback" not in log.read_text()
