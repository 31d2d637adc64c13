"""A real OpenID Connect provider on loopback."""

import subprocess
import sys
from contextlib import suppress

import httpx

from tests.support.servers import Scratch, free_port
from tests.support.waiting import until


class Provider(Scratch):
    """It knows one client, which it sends back only to `callback`."""

    def __init__(self, callback):
        self.callback, self.port, self.process = callback, free_port(), None
        self.url = f"http://localhost:{self.port}"  # to a browser, another site than 127.0.0.1
        self.http = httpx.Client(base_url=self.url, trust_env=False)

    def start(self):
        flags = ["--port", str(self.port), "--require-registration", "true", "--require-nonce", "true"]
        with (self.folder / "log").open("wb") as log:
            command = [sys.executable, "-m", "oidc_provider_mock", *flags]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

        def register():
            with suppress(httpx.TransportError):
                return self.http.post("/oauth2/clients", json={"redirect_uris": [self.callback]}).json()

        client = until(register, "the provider", 60)
        self.client_id, self.client_secret = client["client_id"], client["client_secret"]

    def stop(self):
        self.http.close()
        if self.process:
            self.process.kill()
            self.process.wait()

    def set_claims(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()
