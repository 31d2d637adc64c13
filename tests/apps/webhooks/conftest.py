import shutil
import ssl
import subprocess

import pytest

from apps.webhooks.services import answers
from tests.support.servers import require


@pytest.fixture
def private_tls(tmp_path):
    openssl, key, cert = require("openssl", package="openssl"), tmp_path / "key", tmp_path / "cert.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    make += " -addext subjectAltName=DNS:localhost"
    subprocess.run([openssl, *make.split(), "-keyout", key, "-out", cert], check=True)
    (tmp_path / "trusted").mkdir(), shutil.copy(cert, tmp_path / "trusted")
    subprocess.run([openssl, "rehash", tmp_path / "trusted"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    answers.authorities.cache_clear()
    yield context
    answers.authorities.cache_clear()
