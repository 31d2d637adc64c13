import socketserver
import threading

import hiredis
import pytest

from controlplane.wire.checks import ACL, check_redis
from tests.support.servers import Redis, free_port


def the_one(url):
    [finding] = check_redis(url)
    return finding


def as_user(server, rules):
    server.client.execute_command("ACL", "SETUSER", "ada", "reset", "on", ">pw", *rules.split())
    return f"unix://ada:pw@{server.socket}"


@pytest.fixture
def server():
    with Redis() as made:
        yield made


def test_a_good_redis_is_left_as_it_was_and_needs_no_info(server):
    assert check_redis(server.url) == check_redis(as_user(server, ACL)) == []
    assert server.client.keys() == []


@pytest.mark.parametrize("forbidden", ["ping", "rpush", "blpop", "lpop", "expire", "del", "lpush", "brpop"])
def test_a_forbidden_command_is_named(server, forbidden):
    finding = the_one(as_user(server, f"{ACL} -{forbidden}"))
    assert (finding.level, f"'{forbidden}'" in finding.message, ACL in finding.message) == ("error", True, True)


def test_forbidden_queues_of_orders_are_noticed(server):
    assert "forbids" in the_one(as_user(server, "~mulligan:* +@all")).message


@pytest.mark.parametrize(
    ("command", "level", "said"),
    [
        ("CONFIG SET maxmemory-policy allkeys-lru", "warning", "allkeys-lru"),
        ("CONFIG SET maxmemory 1", "error", "Redis is full"),
        ("CONFIG SET min-replicas-to-write 1", "error", "too few replicas"),
        ("CONFIG SET requirepass other", "error", "uthenticat"),
        ("REPLICAOF 127.0.0.1 {port}", "error", "is a replica"),
        ("SHUTDOWN", "error", "Check that it runs"),
    ],
)
def test_what_may_pass_is_said_and_stops_nothing(server, command, level, said):
    if command == "SHUTDOWN":
        server.stop()
    else:
        server.client.execute_command(*command.format(port=free_port()).split())
    finding = the_one(server.url)
    assert (finding.level, finding.is_fatal, said in finding.message) == (level, False, True)


def test_cluster_mode_is_refused_with_or_without_info():
    with Redis(options=["--cluster-enabled", "yes"]) as server:
        for url in (server.url, f"{server.url}?db=1", as_user(server, ACL)):
            assert (the_one(url).is_fatal, "cluster mode" in the_one(url).message) == (True, True)


@pytest.mark.parametrize(
    ("info", "said"),
    [(b"$20\r\nredis_version:6.0.16", "Redis 6.0.16 is too old"), (b"-NOPERM no", "Redis is too old")],
)
def test_redis_6_0_is_refused_with_or_without_info(info, said):
    """No package of it is at hand, so a script gives the two replies in which it differs."""
    replies = {b"PING": b"+PONG", b"INFO": info, b"LPOP": b"-ERR wrong number of arguments for 'lpop' command"}

    class Old(socketserver.BaseRequestHandler):
        def handle(self):
            reader = hiredis.Reader()
            while data := self.request.recv(65536):
                reader.feed(data)
                commands = iter(reader.gets, False)
                self.request.sendall(b"".join(replies.get(name, b"*-1") + b"\r\n" for name, *_ in commands))

    with socketserver.TCPServer(("127.0.0.1", 0), Old) as old:
        threading.Thread(target=old.handle_request).start()
        finding = the_one(f"redis://127.0.0.1:{old.server_address[1]}")
    assert (finding.is_fatal, said in finding.message, "6.2 or newer" in finding.message) == (True, True, True)
