"""A RabbitMQ on loopback, with a port mapper of its own."""

import os
import signal
import subprocess
from contextlib import suppress

from kombu import Connection

from tests.support.servers import Scratch, free_port, require
from tests.support.waiting import until

_DEBIAN = "/usr/lib/rabbitmq/bin"  # the one on Debian's path insists on the system's user and folders


class RabbitMQ(Scratch):
    def __init__(self):
        self.processes = []

    def start(self):
        server = require("rabbitmq-server", package="rabbitmq-server", search=f"{_DEBIAN}:{os.environ['PATH']}")
        port, mapper = free_port(), str(free_port())
        self.url = f"amqp://guest:guest@127.0.0.1:{port}//"
        (self.folder / "plugins").write_text("[].")
        env = os.environ | {"HOME": str(self.folder), "ERL_EPMD_PORT": mapper, "ERL_EPMD_ADDRESS": "127.0.0.1"}
        own = {
            "NODENAME": "rabbit@localhost",
            "NODE_IP_ADDRESS": "127.0.0.1",
            "NODE_PORT": port,
            "DIST_PORT": free_port(),
        }
        own |= {"MNESIA_BASE": self.folder, "LOG_BASE": self.folder, "ENABLED_PLUGINS_FILE": self.folder / "plugins"}
        own["SERVER_ADDITIONAL_ERL_ARGS"] = "-kernel inet_dist_use_interface {127,0,0,1}"
        env |= {f"RABBITMQ_{name}": str(value) for name, value in own.items()}
        for command in (["epmd"], [server]):
            self.processes.append(subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, start_new_session=True))
        until(self._answers, "RabbitMQ", 120)

    def stop(self):
        for process in reversed(self.processes):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _answers(self):
        with suppress(OSError), Connection(self.url) as connection:
            return connection.connect()
        return False
