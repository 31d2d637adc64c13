"""How a real web process reads requests, and stops."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from tests.support.servers import free_port
from tests.support.waiting import is_alive, until
from tests.support.web import JOB, MIB, another_web, post, sending, serving


def test_a_body_past_the_limit_is_refused_however_it_is_sent_and_a_chunked_one_is_read(cluster):
    with sending(cluster.url, post(cluster, 10**12)) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    answer = cluster.api.http.post("jobs/", content=(b" " * MIB for _ in range(11)))
    assert (answer.status_code, answer.json()["errors"][0]["code"]) == (413, "too_large")
    assert cluster.api.http.post("jobs/", content=iter([JOB, b" " * (10 * MIB - len(JOB))])).status_code == 201


def test_another_server_can_run_the_wsgi_application(cluster):
    port = free_port()
    flags = f"-m granian --interface wsgi --blocking-threads 2 --port {port} controlplane.wsgi:application"
    with serving(cluster, port, *flags.split()) as url:
        assert cluster.api.http.post(f"{url}/api/v1/jobs/", content=iter([JOB])).status_code == 201
        assert cluster.api.http.get(f"{url}/healthz", headers={"Host": "10.1.2.3"}).status_code == 200


def test_many_callers_at_once_all_get_the_schema(cluster):
    with another_web(cluster) as url, ThreadPoolExecutor(16) as callers:
        answers = list(callers.map(cluster.api.http.get, [f"{url}/api/schema/?format=json"] * 48))
    assert {(answer.status_code, "/api/v1/jobs/" in answer.json()["paths"]) for answer in answers} == {(200, True)}


def test_cookies_may_come_in_several_headers(cluster):
    with httpx.Client(base_url=cluster.url, trust_env=False) as browser:
        login = {"username": "ada", "password": cluster.password}
        browser.post("/login/", data=login | {"csrfmiddlewaretoken": browser.get("/login/").cookies["csrftoken"]})
        cookies = [("Cookie", "other=1"), ("Cookie", f"mulligan_session={browser.cookies['mulligan_session']}")]
        assert browser.get("/jobs/", headers=cookies).status_code == 200


def test_a_url_that_is_not_utf_8_is_refused(cluster):
    with sending(cluster.url, b"GET /jobs/?q=\xff HTTP/1.1\r\nHost: localhost\r\n\r\n") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 400")


def test_a_body_that_is_cut_short_is_not_acted_on(cluster):
    body = JOB.replace(b"{", b'{"tags": ["cut-short"], ', 1)
    with sending(cluster.url, post(cluster, len(body) + 1) + body) as client:
        client.shutdown(socket.SHUT_WR)
        assert b"201" not in client.recv(20)
    assert cluster.api.all("jobs/?tag=cut-short") == []


def test_several_processes_finish_their_requests_at_sigterm(cluster):
    with another_web(cluster, "--processes", "2") as url:
        expecting = post(cluster, len(JOB)).replace(b"Host", b"Expect: 100-continue\r\nHost")
        with sending(url, expecting) as client:
            assert client.recv(100).startswith(b"HTTP/1.1 100")
            web = psutil.Process(cluster.processes["other"].pid)
            first, second = web.children()
            web.terminate()
            until(lambda: not (is_alive(first.pid) and is_alive(second.pid)))
            client.sendall(JOB)
            assert client.recv(100).startswith(b"HTTP/1.1 201")
        assert cluster.processes["other"].wait(30) == 0
