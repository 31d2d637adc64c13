import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

# What each kind of receiver sends at first, and then again and again.
DRIPS = {
    "headers": (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x"),
    "interim answers": (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
    "handshake": (b"\x16\x03\x03\x40\x00", b"x"),  # the start of a TLS record of 16 KiB
    "body": (b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n", b"x"),
}


@contextmanager
def receiving(port, secret, status=lambda event: 204, headers=None, tls=None):
    """A list that fills with the events whose signatures hold."""
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = Webhook(secret).verify(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
            events.append(event)
            self.send_response(status(event))
            for name, value in ({"Location": "/elsewhere"} | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield events
        finally:
            server.shutdown()


@contextmanager
def dripping(port, what="headers"):
    """A receiver that sends a little five times a second, and never finishes. Gives a list of its open connections."""
    callers, ended, (first, again) = [], threading.Event(), DRIPS[what]

    def serve():
        while not ended.wait(0.2):
            for caller in list(callers):
                try:
                    caller.send(again)
                except OSError:
                    callers.remove(caller), caller.close()
            with suppress(OSError):
                while True:
                    callers.append(listener.accept()[0])
                    callers[-1].send(first)

    with socket.create_server(("127.0.0.1", port), backlog=1024) as listener:
        listener.setblocking(False)
        (thread := threading.Thread(target=serve, daemon=True)).start()
        try:
            yield callers
        finally:
            ended.set(), thread.join()
            for caller in callers:
                caller.close()
