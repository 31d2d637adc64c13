"""docker-compose.yml's own commands, settings and health checks, as local processes."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from mulligan import Client, Unreachable
from tests.support.cluster import Cluster, clean_environment, gate
from tests.support.servers import Postgres, free_port, require
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker-compose.yml").read_text()
SECRETS = {
    name: f"{name.lower()}-{'0123456789' * 5}"
    for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "MULLIGAN_SECRET_KEY")
}
PROXIED = {"Host": "jobs.example.com", "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}

pytestmark = pytest.mark.timeout(400)


class Deployment(Cluster):
    """Only the addresses differ from the file's."""

    def __init__(self, postgres):
        super().__init__(None)
        self.postgres, self.redis_port, self.web_port = postgres, str(free_port()), free_port()
        given = SECRETS | {"MULLIGAN_BEHIND_PROXY": "true", "MULLIGAN_ALLOWED_HOSTS": PROXIED["Host"]}
        text = re.sub(r"\$\{(\w+)(?::-(.*?)|:\?.*?)?\}", lambda m: given.get(m[1], m[2]), COMPOSE).replace("$$", "$")
        text = text.replace("postgres:5432", f"127.0.0.1:{postgres.port}").replace(
            "redis:6379", f"127.0.0.1:{self.redis_port}"
        )
        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):8000", f"127.0.0.1:{self.web_port}", text)
        self.services = yaml.safe_load(text.replace("redis-cli ", f"redis-cli -p {self.redis_port} "))["services"]

    def start(self):
        self.postgres.execute("CREATE DATABASE mulligan")
        assert self.check("postgres")
        self.up("redis", "--bind", "127.0.0.1", "--port", self.redis_port)
        self.run("migrate", *self.services["migrate"]["command"])
        self.up("web"), self.up("scheduler")
        self.up("worker", "--name", "w1"), self.up("batch-worker", "--name", "b1")
        self.url = f"http://127.0.0.1:{self.web_port}"

    def env_of(self, service, container=None):
        home = self.folder / (container or service)
        home.mkdir(exist_ok=True)
        env = clean_environment(HOME=str(home), XDG_DATA_HOME=str(home), PGPORT=str(self.postgres.port), no_proxy="*")
        env["PATH"] = f"{Path(sys.executable).parent}:{self.postgres.programs}:{env['PATH']}"
        own = self.services[service]["environment"]
        return env | {name: str(value or "").replace("/tmp/", f"{home}/") for name, value in own.items()}

    def run(self, service, *command):
        return subprocess.check_output(command, env=self.env_of(service), cwd=self.folder, text=True).strip()

    def check(self, service, container=None):
        command = self.services[service]["healthcheck"]["test"][1:]
        return not subprocess.run(command, env=self.env_of(service, container), capture_output=True).returncode

    def up(self, service, *flags, container=None):
        command = [*self.services[service]["command"], *flags]
        self.spawn(container or service, command, self.env_of(service, container))
        until(lambda: self.check(service, container), f"{service} to be healthy", 90)

    def down(self, container):
        self.processes[container].terminate()
        assert self.processes.pop(container).wait(60) == 0


@pytest.fixture(scope="module")
def deployment():
    require("redis-server", package="redis-server")
    with Postgres() as postgres, Deployment(postgres) as made, made.watched():
        made.token = made.run("web", "mulligan", "token", "create", "--user", "ada", "--role", "admin")
        yield made


@pytest.fixture
def client(deployment):
    with Client(deployment.url, deployment.token) as made:
        made.api._http.headers.update(PROXIED)
        yield made


def run(client, script, **fields):
    return client.post_once("jobs/run/", {"command": ["sh", "-c", script], **fields})["id"]


def test_no_secret_has_a_default_and_workers_get_only_redis():
    assert [name for name in SECRETS if f"${{{name}:?" not in COMPOSE or f"${{{name}:-" in COMPOSE] == []
    assert "POSTGRES" not in str(yaml.safe_load(COMPOSE)["services"]["worker"]["environment"])


def test_django_finds_nothing_to_warn_of(deployment):
    command = [sys.executable, str(ROOT / "manage.py"), "check", "--deploy", "--fail-level", "WARNING"]
    assert deployment.run("web", *command) == "System check identified no issues (0 silenced)."


def test_behind_the_proxy_links_and_cookies_are_https(deployment, client):
    run(client, "true"), run(client, "true")
    assert client.call("GET", "jobs/?page_size=1")["next"].startswith("https://jobs.example.com/")
    with httpx.Client(base_url=deployment.url, trust_env=False) as browser:
        assert browser.get("/login/").status_code == 301
        assert "Secure" in browser.get("/login/", headers=PROXIED).headers["Set-Cookie"]


def test_a_long_job_runs_on_through_a_rolling_upgrade(deployment, client):
    job = run(client, f"echo before; {gate(deployment.folder / 'go')}; echo after")
    until(lambda: any(attempt["started_at"] for attempt in client.attempts(job)))
    deployment.run("migrate", *deployment.services["migrate"]["command"])
    for service in ("scheduler", "web"):
        deployment.down(service), deployment.up(service)
    (old := deployment.processes.pop("worker")).terminate()
    deployment.up("worker", "--name", "w2", container="new-worker")
    assert client.wait(run(client, "true"), 60)["state"] == "succeeded"
    (deployment.folder / "go").touch()
    assert (client.wait(job, 60)["state"], old.wait(60)) == ("succeeded", 0)
    assert [client.log(attempt["id"]) for attempt in client.attempts(job)] == [b"before\nafter\n"]


def test_a_client_that_goes_past_the_proxy_is_told_to_use_https(deployment):
    with Client(deployment.url, deployment.token, patience=0) as client, pytest.raises(Unreachable, match="to HTTPS"):
        list(client.queues())


def test_a_backup_restores_and_meanwhile_the_answer_is_503_and_no_secret_shows(deployment, client):
    url = deployment.env_of("web")["MULLIGAN_DATABASE_URL"]
    kept = client.wait(run(client, "env", queue="batch"), 60)
    waiting = run(client, "true", not_before="2999-01-01")
    deployment.run("web", "pg_dump", "--format=custom", "--file=backup", url)
    later = run(client, "true", not_before="2999-01-01")

    deployment.postgres.stop()
    with httpx.Client(
        base_url=deployment.url, headers=PROXIED, cookies={"mulligan_session": "x" * 32}, trust_env=False
    ) as http:
        answers = [
            http.post("/api/v1/jobs/", headers={"Authorization": "Bearer x"}),
            http.get("/"),
            http.get("/readyz"),
        ]
    assert [answer.status_code for answer in answers] == [503] * 3
    deployment.postgres.serve()

    deployment.down("scheduler")
    deployment.postgres.execute("CREATE DATABASE empty")
    for target in (deployment.postgres.url("empty"), url):
        deployment.run(
            "web", "pg_restore", "--clean", "--if-exists", "--single-transaction", f"--dbname={target}", "backup"
        )
    deployment.up("scheduler")
    assert (client.job(kept["id"]), list(client.jobs(id=later))) == (kept, [])
    assert client.wait(client.run_now(waiting)["id"], 60)["state"] == "succeeded"

    shown = [client.log(attempt["id"]).decode() for attempt in client.attempts(kept["id"])]
    assert "MULLIGAN_QUEUE=batch" in shown[0]
    shown += [log.read_text() for log in deployment.folder.glob("*.log")] + [answer.text for answer in answers]
    shown += [str(client.call("GET", route)) for route in ("status/", "workers/", "audit/", "configuration/")]
    assert [secret for secret in (*SECRETS.values(), deployment.token) if secret in "".join(shown)] == []
