"""Two Redis servers behind one address that moves between them, as a DNS name or a virtual IP does."""

import socket
import threading
import time
from contextlib import ExitStack, suppress

from tests.support.servers import Redis, Scratch, free_port
from tests.support.waiting import until


class Relay:
    """Passes each new connection to `target`. One that is open stays where it is when the target changes.

    An address is the path of a Unix socket, or a port on loopback. `rate` is the most bytes a second that all
    connections together carry in each direction, or None; it may be changed at any time.
    """

    def __init__(self, address, target, rate=None):
        self.target, self.rate = target, rate
        self._up, self._down = _Direction(), _Direction()
        family, place = _socket_address(address)
        self._listener = socket.create_server(place, family=family)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, near):
        family, place = _socket_address(self.target)
        with near, socket.socket(family) as far, suppress(OSError):
            far.connect(place)
            back = threading.Thread(target=self._carry, args=[far, near, self._down], daemon=True)
            back.start()
            self._carry(near, far, self._up)
            back.join()

    def _carry(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(4096 if self.rate else 65536):
                if rate := self.rate:
                    direction.occupy(len(data) / rate)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class _Direction:
    def __init__(self):
        self._lock, self._free_at = threading.Lock(), 0.0

    def occupy(self, seconds):
        with self._lock:
            # A sleep overshoots, so a little of the time that has passed may be made up for.
            done_at = self._free_at = max(self._free_at, time.monotonic() - 0.01) + seconds
        time.sleep(max(0, done_at - time.monotonic()))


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


def _socket_address(address):
    return (socket.AF_INET, ("127.0.0.1", address)) if isinstance(address, int) else (socket.AF_UNIX, str(address))
