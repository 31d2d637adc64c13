import socket
import threading
from contextlib import suppress


class Cable:
    """Joins two Unix sockets. While it is cut, what is sent vanishes, as on a network."""

    def __init__(self, near, far):
        self.is_cut, self._far = False, str(far)
        self._listener = socket.create_server(str(near), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, near):
        with near, socket.socket(socket.AF_UNIX) as far, suppress(OSError):
            far.connect(self._far)
            back = threading.Thread(target=self._carry, args=[far, near], daemon=True)
            back.start()
            self._carry(near, far)
            back.join()

    def _carry(self, source, sink):
        is_broken = False
        with suppress(OSError):
            while data := source.recv(65536):
                if not (is_broken := is_broken or self.is_cut):
                    sink.sendall(data)
                elif not self.is_cut:
                    break  # a stream with a hole in it cannot go on
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
