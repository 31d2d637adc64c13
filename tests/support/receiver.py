import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook


@contextmanager
def receiving(port, secret, status=lambda event: 204):
    """A list that fills with the events whose signatures hold."""
    events = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = Webhook(secret).verify(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
            events.append(event)
            self.send_response(status(event))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield events
        finally:
            server.shutdown()
