"""Redis and PostgreSQL servers of the tests' own."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import psycopg
import pytest
import redis

from controlplane.cli.local_redis import find_program
from tests.support.waiting import until


def require(*names, package, search=None):
    """The first of these programs that is installed. Without one the test is skipped, or fails under CI."""
    if found := next(filter(None, (shutil.which(name, path=search) for name in names)), None):
        return found
    message = f"{names[0]} is missing: sudo apt-get install {package}"
    return pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Scratch:
    """Owns a temporary folder with a path short enough for a socket."""

    def __enter__(self):
        if threading.current_thread() is threading.main_thread():
            # Or a `kill` or a `timeout` of the run would leave its servers behind.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.folder = Path(tempfile.mkdtemp(prefix="mulligan-test-")).resolve()
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        raise NotImplementedError

    def stop(self):
        pass


class Redis(Scratch):
    def __init__(self, password=None, options=(), port=0):
        self.options = options
        self.password, self.port, self.process = password, port or (free_port() if password else 0), None

    def start(self):
        self.socket = self.folder / "redis.sock"
        self.url = f"unix://{self.socket}"
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--unixsocket", self.socket, "--save", ""]
        options += ["--requirepass", self.password] if self.password else []
        self.process = subprocess.Popen(
            [find_program(), *options, *self.options], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        self.client = redis.Redis(unix_socket_path=str(self.socket), password=self.password, protocol=2)
        until(lambda: self.socket.exists() and self.client.ping(), "Redis")

    def stop(self):
        if self.process:
            self.client.close()
            self.process.kill()
            self.process.wait()
            self.socket.unlink(missing_ok=True)


class Postgres(Scratch):
    def __init__(self, is_durable=False):
        self.process, self.is_durable = None, is_durable

    def start(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        search = os.pathsep.join([*map(str, debian), os.environ["PATH"]])
        programs = Path(require("initdb", package="postgresql", search=search)).resolve().parent
        as_user = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = ["-D", "data", "-U", "mulligan", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", *create], check=True, **as_user)
        self.port, self.programs, self._as_user = free_port(), programs, as_user
        self.serve()

    def serve(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", f"fsync={self.is_durable}"]
        options += ["-c", "track_commit_timestamp=on"]
        self.process = subprocess.Popen([self.programs / "postgres", *options], **self._as_user)
        until(self._answers, "PostgreSQL")

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def url(self, database):
        return f"postgresql://mulligan@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _answers(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True
