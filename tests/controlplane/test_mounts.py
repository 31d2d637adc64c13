import sys

import psutil
import pytest

from controlplane import mounts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it writes a table of mounts as Linux has it")


@pytest.mark.parametrize(
    ("folder", "kind"),
    [("home/ada", "nfs4"), ("link", "nfs4"), ("my share/x", "fuse.sshfs"), ("homework", None), ("home/disk/a", None)],
)
def test_a_data_folder_on_a_network_file_system_gets_a_warning(tmp_path, monkeypatch, folder, kind):
    table = [("home", "autofs"), ("home", "nfs4"), ("home/disk", "xfs"), (r"my\040share", "fuse.sshfs")]
    (tmp_path / "self").mkdir()
    (tmp_path / "self/mounts").write_text("".join(f"far:/ {tmp_path}/{at} {name} rw 0 0\n" for at, name in table))
    (tmp_path / "link").symlink_to(tmp_path / "home/ada")
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    monkeypatch.setenv("MULLIGAN_DATA_DIR", str(tmp_path / folder))
    found = [(finding.level, f"({kind})" in finding.message) for finding in mounts.check_data_folder()]
    assert found == ([("warning", True)] if kind else [])
