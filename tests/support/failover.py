"""Two Redis servers behind one address that moves between them, as a DNS name or a virtual IP does."""

from contextlib import ExitStack

from tests.support.relay import Relay
from tests.support.servers import Redis, Scratch, free_port
from tests.support.waiting import until


class Failover(Scratch):
    """Stands in for `servers.Redis`: `url` and `socket` lead to the primary, and `client` and `process` are its own."""

    def __init__(self, over_tcp=False):
        self.port, self._cleanup = free_port() if over_tcp else 0, ExitStack()

    def start(self):
        """After `stop`, both servers are new and empty."""
        quick_sync = ["--repl-diskless-sync-delay", "0"]
        self.primary, self.replica = (
            self._cleanup.enter_context(Redis(options=quick_sync, port=free_port())) for _ in range(2)
        )
        _follow(self.replica, self.primary)
        self.socket = self.folder / "redis.sock"
        self.url = f"redis://127.0.0.1:{self.port}" if self.port else f"unix://{self.socket}"
        self.relay = Relay(self.port or self.socket, self.primary.socket)
        self._cleanup.callback(self.socket.unlink, missing_ok=True)
        self._cleanup.callback(self.relay.close)

    def stop(self):
        self._cleanup.close()

    @property
    def client(self):
        return self.primary.client

    @property
    def process(self):
        return self.primary.process

    def fail_over(self):
        self.swap_roles()
        self.move_address()

    def swap_roles(self):
        """The address now leads to a replica. Its clients stay connected, and what it had not replicated is lost."""
        self.primary, self.replica = self.replica, self.primary
        self.primary.client.replicaof("NO", "ONE")
        _follow(self.replica, self.primary)

    def move_address(self):
        self.relay.target = self.primary.socket

    def await_replication(self):
        until(lambda: self.replica.client.info("replication")["master_link_status"] == "up", "the replica")


def _follow(replica, primary):
    replica.client.replicaof("127.0.0.1", primary.port)
