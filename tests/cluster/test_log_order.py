import subprocess

from mulligan import Client
from tests.support.cluster import MULLIGAN, gate, mulligan


def test_the_terminal_and_the_client_give_both_streams_in_order(cluster, tmp_path):
    steps = ["echo one >&2", r"printf 'two\377\n'", "echo three >&2", "seq 1000"]
    job = cluster.submit(
        "; ".join(f"{gate(tmp_path / str(index))}; {step}" for index, step in enumerate(steps)),
        policy={"attempt.log_limit": 28},
    )
    command, both = [*MULLIGAN, "logs", str(job.id)], {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, "-f", "-n"], env=cluster.env, stdout=subprocess.PIPE) as following:
        for index, line in enumerate([b"stderr:1: one\n", b"stdout:1: two\xff\n", b"stderr:2: three\n"]):
            (tmp_path / str(index)).touch()
            assert following.stdout.readline() == line
        (tmp_path / "3").touch()
        assert following.stdout.read().endswith(b"stdout:1000: 999\nstdout:1001: 1000\n")

    kept = b"1\n2\n3\n4\n5\n[... 3,870 bytes not kept ...]\n\n998\n999\n1000\n"
    assert subprocess.run(command, env=cluster.env, **both).stdout == b"one\ntwo\xff\nthree\n" + kept
    assert (
        mulligan(cluster.env, "logs", job.id, "--stream", "stderr", "-n").stdout == "stderr:1: one\nstderr:2: three\n"
    )
    with Client(cluster.url, cluster.seed.token) as client:
        parts = list(client.output(job.attempts[0]["id"]))
    assert [(part.stream, part.line, part.dropped or part.data[:5]) for part in parts] == [
        *(("stderr", 1, b"one\n"), ("stdout", 1, b"two\xff\n"), ("stderr", 2, b"three")),
        *(("stdout", 2, b"1\n2\n3"), ("stdout", None, 3870), ("stdout", 998, b"\n998\n")),
    ]
