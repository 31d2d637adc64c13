"""Receivers for what Apprise sends."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.servers import free_port


@contextmanager
def mail_server(answer="250 OK", **options):
    """Its port, and a list that fills with the mails that it gets."""
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return answer

    (server := Controller(Handler(), "127.0.0.1", free_port(), server_hostname="localhost", **options)).start()
    try:
        yield server.port, mails
    finally:
        server.stop()


@contextmanager
def service(status=200, headers=None, tls=None):
    """Its port, and a list that fills with the JSON that is posted to it. A refusal repeats the request's path."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = b"ok" if status < 300 else self.path.encode()
            self.send_response(status, answer.decode())
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port, bodies
        finally:
            server.shutdown()
