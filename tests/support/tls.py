"""A Redis that speaks TLS."""

import subprocess
from urllib.parse import quote_plus

import pytest

from controlplane.cli.local_redis import find_program
from tests.support.servers import Redis, free_port, require


class TlsRedis(Redis):
    """It wants a client certificate. The files in its folder serve as authority, server and client alike."""

    def __init__(self):
        if find_program() != require("redis-server", package="redis-server"):
            pytest.skip("The redis-server here is too old, and its stand-in may lack TLS.")
        super().__init__("secret")

    def start(self):
        openssl, key, cert = require("openssl", package="openssl"), self.folder / "key.pem", self.folder / "cert.pem"
        make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        make += " -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([openssl, *make.split(), "-keyout", key, "-out", cert], check=True)
        lock = ["pkey", "-in", key, "-aes256", "-passout", "pass:sesame", "-out", self.folder / "locked.pem"]
        subprocess.run([openssl, *lock], check=True)
        digest = subprocess.check_output([openssl, "x509", "-noout", "-subject_hash", "-in", cert], text=True)
        (self.folder / f"{digest.strip()}.0").symlink_to(cert)
        self.tls_port, self._cert = free_port(), cert
        files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert]
        self.options = ["--tls-port", str(self.tls_port), *files]
        super().start()

    def tls_url(self, query="", host="127.0.0.1", key="ssl_keyfile={folder}/key.pem"):
        """`{folder}` stands for its folder, and `{pem}` for the certificate's text."""
        query = f"ssl_certfile={self._cert}&{key}&{query}"
        query = query.format(folder=self.folder, pem=quote_plus(self._cert.read_text()))
        return f"rediss://:secret@{host}:{self.tls_port}/0?{query}"
