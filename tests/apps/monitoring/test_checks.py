import sys

import psutil
import pytest
from django.db import connection

from apps.common.database import on_postgresql

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it writes a table of mounts as Linux has it")


@pytest.fixture
def share(tmp_path, monkeypatch):
    (tmp_path / "self").mkdir()
    (tmp_path / "self/mounts").write_text(f"far:/ {tmp_path}/share nfs4 rw 0 0\n")
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    return tmp_path / "share"


def about_nfs(api):
    return [(check["name"], check["level"]) for check in api.get("status/")["checks"] if "(nfs4)" in check["message"]]


def test_the_status_warns_of_a_data_folder_on_nfs(api, share, monkeypatch):
    assert about_nfs(api) == []
    monkeypatch.setenv("MULLIGAN_DATA_DIR", str(share))
    assert about_nfs(api) == [("data folder", "warning")]


@pytest.mark.skipif(on_postgresql(), reason="it is about SQLite")
def test_and_of_an_sqlite_file_there(api, share, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "NAME", str(share / "jobs.sqlite3"))
    assert about_nfs(api) == [("database", "warning")]
