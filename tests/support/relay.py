"""A link between two sockets on this machine, which a test can slow down, cut or point elsewhere."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    """Passes each new connection to `target`. One that is open stays where it is when the target changes.

    An address is the path of a Unix socket, or a port on loopback. `rate` is the most bytes a second that all
    connections together carry in each direction, or None; it may be changed at any time. While it `is_cut`, what is
    sent vanishes, as on a network.
    """

    def __init__(self, address, target, rate=None):
        self.target, self.rate, self.is_cut = target, rate, False
        self._up, self._down = _Direction(), _Direction()
        family, place = _socket_address(address)
        self._listener = socket.create_server(place, family=family)
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def bytes_sent(self):
        return self._up.carried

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
        is_broken = False
        with suppress(OSError):
            while data := source.recv(4096 if self.rate else 65536):
                if rate := self.rate:
                    direction.occupy(len(data) / rate)
                direction.carried += len(data)
                if not (is_broken := is_broken or self.is_cut):
                    sink.sendall(data)
                elif not self.is_cut:
                    break  # a stream with a hole in it cannot go on
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class _Direction:
    def __init__(self):
        self._lock, self._free_at, self.carried = threading.Lock(), 0.0, 0

    def occupy(self, seconds):
        with self._lock:
            # A sleep overshoots, so a little of the time that has passed may be made up for.
            done_at = self._free_at = max(self._free_at, time.monotonic() - 0.01) + seconds
        time.sleep(max(0, done_at - time.monotonic()))


def _socket_address(address):
    return (socket.AF_INET, ("127.0.0.1", address)) if isinstance(address, int) else (socket.AF_UNIX, str(address))
