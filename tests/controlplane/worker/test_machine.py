import os
import subprocess
import sys

import psutil
import pytest

from controlplane.worker import machine
from controlplane.worker.options import read_options

MIB = 2**20
V1 = ["/ MOUNT/cpu rw - cgroup cgroup rw,cpu,cpuacct", "/ MOUNT/memory rw shared:9 - cgroup cgroup rw,memory"]
V2 = ["/ MOUNT rw - cgroup2 cgroup2 rw"]


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cpus", "memory"),
    [
        ("0::/", V2, {"cpu.max": "50000 100000", "memory.max": 64 * MIB}, 0.5, 64 * MIB),
        ("0::/", V2, {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
        ("0::/", V2, {"cpu.max": "900000000 100000", "memory.max": 2**60}, None, None),
        ("0::/../other", V2, {"memory.max": 64 * MIB}, None, None),
        (
            "0::/a/b",
            V2,
            {"a/cpu.max": "25000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": MIB, "a/b/memory.max": 2 * MIB},
            0.25,
            MIB,
        ),
        (
            "4:memory:/a/b\n2:cpu,cpuacct:/a/b\n0::/",
            V1,
            {"cpu/a/cpu.cfs_quota_us": 5000, "cpu/a/cpu.cfs_period_us": 10000, "memory/a/memory.limit_in_bytes": MIB}
            | {"cpu/a/b/cpu.cfs_quota_us": -1, "cpu/a/b/cpu.cfs_period_us": 10000},
            0.5,
            MIB,
        ),
        (
            "4:memory:/docker/1f",
            ["/docker/1f MOUNT rw - cgroup cgroup rw,memory"],
            {"memory.limit_in_bytes": 2**63 - 4096, "memory.stat": f"rss 1\nhierarchical_memory_limit {MIB}"},
            None,
            MIB,
        ),
        ("", [], {}, None, None),
    ],
    ids=["v2", "v2 unlimited", "above the host's", "outside", "v2 nested", "v1 nested", "v1 in Docker", "none"],
)
def test_the_tightest_cgroup_limit_is_offered(tmp_path, groups, mounts, files, cpus, memory):
    mount = tmp_path / "c group"
    (tmp_path / "cgroup").write_text(groups)
    lines = "".join(f"36 27 0:32 {line}\n" for line in mounts)
    (tmp_path / "mountinfo").write_text(lines.replace("MOUNT", str(mount).replace(" ", "\\040")))
    for name, content in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{content}\n")
    assert machine.cpus(tmp_path) == (cpus or len(os.sched_getaffinity(0)))
    assert machine.memory(tmp_path) == (memory or psutil.virtual_memory().total)


@pytest.mark.parametrize(("cpus", "slots"), [(0.25, 1), (1.5, 2), (3, 3)])
def test_a_part_of_a_cpu_gets_a_slot(monkeypatch, cpus, slots):
    monkeypatch.setattr(machine, "cpus", lambda: cpus)
    offer = read_options().offer
    assert (offer.cpus, offer.slots) == (cpus, slots)


@pytest.mark.parametrize(
    ("hard", "slots", "said"),
    [
        (4096, 8, "1024"),
        (4096, 100, "1728"),
        (4096, 400, "4096"),
        (1024, 500, "--slots: 500 would need 4,128 open files, and the hard limit is 1,024. Give 112 or fewer"),
    ],
)
def test_the_limit_on_open_files_rises_as_far_as_the_slots_need(hard, slots, said):
    script = f"""
import os, resource
from controlplane.worker.options import read_options
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, {hard}))
read_options(slots={slots})
os.system("ulimit -n")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert said in (done.stdout or done.stderr)


def test_a_size_that_lacks_its_unit_is_warned_of():
    memory, disk = read_options(memory="8", min_free_disk="500").warnings
    assert memory.startswith("--memory is 8 bytes")
    assert disk.endswith("you may mean 500MiB or 500GiB.")
    assert read_options(min_free_disk="0").warnings == []
