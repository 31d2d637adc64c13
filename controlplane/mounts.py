"""Noticing files that lie on a network file system."""

import os
from pathlib import Path

import psutil

from controlplane import config
from controlplane.findings import Finding

_NETWORK = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "9p", "vboxsf", "webdav", "davfs"),
    *("beegfs", "ceph", "ceph-fuse", "gfs2", "glusterfs", "gpfs", "lustre", "ocfs2", "panfs", "wekafs"),
    *("gcsfuse", "juicefs", "rclone", "s3fs", "sshfs"),
}


def network_file_system(path: Path) -> str | None:
    """Its type, if the path lies on one."""
    real = Path(os.path.realpath(path))
    try:
        above = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    except OSError:  # a sandbox may hide the list
        return None
    above.sort(key=lambda mount: len(mount.mountpoint))  # of two at one place, the later hides the earlier
    return above[-1].fstype if above and above[-1].fstype.removeprefix("fuse.") in _NETWORK else None


def check_data_folder() -> list[Finding]:
    folder = config.data_dir()
    if not (kind := network_file_system(folder)):
        return []
    message = (
        f"The data folder {folder} is on a network file system ({kind}). Locks are not reliable there, "
        "so SQLite and workers' spools can be damaged. Set MULLIGAN_DATA_DIR to a folder on a local disk."
    )
    return [Finding("warning", message)]
