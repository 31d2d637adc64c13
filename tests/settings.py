"""The real settings, pointed away from the developer's own data. TEST_DATABASE=postgresql changes the database."""

import atexit
import gc
import os
import shutil
import tempfile

gc.set_threshold(50_000)  # as the command does
for _name in [name for name in os.environ if name.startswith("MULLIGAN_")]:
    del os.environ[_name]
os.environ["MULLIGAN_DATA_DIR"] = _data_dir = tempfile.mkdtemp(prefix="mulligan-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
if os.environ.get("TEST_DATABASE") == "postgresql":
    os.environ["MULLIGAN_DATABASE_URL"] = "postgresql://mulligan@127.0.0.1/postgres"  # conftest adds the port

from controlplane.settings import *  # noqa: E402, F403

# A file, as in production: in memory there is no WAL, and threads cannot share it.
if os.environ.get("TEST_DATABASE") != "postgresql":
    DATABASES["default"]["TEST"] = {"NAME": f"{_data_dir}/test.sqlite3"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or every test client would first list all static files
