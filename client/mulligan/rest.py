"""Requests to the REST API, with its refusals as exceptions."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx

from mulligan import config, local
from mulligan.errors import ConfigError, Refused, Unreachable

_LONGEST_PAUSE = 5.0
_TOKEN_IN_A_JOB = (
    "To give a job a token, add MULLIGAN_TOKEN to its app's pass_env, and start a worker with "
    "`MULLIGAN_TOKEN=... mulligan worker --pass-env MULLIGAN_TOKEN`. `mulligan token create` makes one."
)


def find_login(url: str | None = None, token: str | None = None) -> local.Login:
    """What is not given comes from MULLIGAN_URL and MULLIGAN_TOKEN, or else from the local `mulligan up`."""
    here = local.load() or local.Login("http://127.0.0.1:8000", "")
    url = (url or config.setting("URL", here.url)).rstrip("/").removesuffix("/api/v1")
    try:
        is_usable = httpx.URL(url).scheme in ("http", "https")
    except httpx.InvalidURL:
        is_usable = False
    if not is_usable:
        raise ConfigError(f"MULLIGAN_URL must be like http://HOST:PORT or https://HOST, and it is {url}.")
    # The local token goes to the local server only.
    token = token or config.setting(
        "TOKEN", here.token if url.replace("//localhost", "//127.0.0.1") == here.url else ""
    )
    if not token.isascii() or not token.isprintable():
        raise ConfigError("MULLIGAN_TOKEN holds characters that no token has. Copy it again.")
    return local.Login(url, token.strip())


def route(*parts: object) -> str:
    if any(isinstance(part, dict) for part in parts):
        raise TypeError('Give an id or a name, such as job["id"], and not the whole answer.')
    return "".join(f"{quote(str(part), safe=':@')}/" for part in parts)


def _is_in_a_job() -> bool:
    return bool(config.setting("JOB_ID"))


class Api:
    def __init__(self, login: local.Login, patience: float = 0, timeout: float = 60) -> None:
        self.url, self.patience = login.url, patience
        self._http = httpx.Client(
            base_url=f"{login.url}/api/v1/",
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {login.token}"} if login.token else {}),
            timeout=httpx.Timeout(timeout, connect=5),
            # Each thread that waits for a job holds a connection, so a limit would block every other request.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=httpx.URL(login.url).host not in ("127.0.0.1", "localhost"),  # no proxy for loopback
        )

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, patience: float | None = None, **options: Any) -> httpx.Response:
        """Tries again for `patience` seconds, but only where a repeat cannot do the thing twice."""
        is_repeatable = method == "GET" or "Idempotency-Key" in options.get("headers", ())
        deadline, pause = time.monotonic() + (self.patience if patience is None else patience), 0.1
        while True:
            try:
                return self._once(method, path, **options)
            except (Unreachable, Refused) as error:
                never_sent = isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
                may_pass = error.status == 429 if isinstance(error, Refused) else is_repeatable or never_sent
                if not may_pass or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _once(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            advice = (
                f"Inside a job, set MULLIGAN_URL in the app's env. {_TOKEN_IN_A_JOB}"
                if _is_in_a_job()
                else "Start it with `mulligan up`, or set MULLIGAN_URL."
            )
            raise Unreachable(f"Cannot reach Mulligan at {self.url} ({error}). {advice}") from error
        if response.is_success and not response.headers.get("Content-Type", "").startswith("text/html"):
            return response
        if response.next_request and response.next_request.url.scheme != response.url.scheme:
            raise Unreachable(f"{self.url} redirects to HTTPS. Set MULLIGAN_URL to the https address of its proxy.")
        try:
            errors = response.json()["errors"]
            message = "\n".join(error["detail"] for error in errors)
        except (ValueError, KeyError, TypeError):
            raise Unreachable(
                f"{self.url} answered {response.status_code}, and not as Mulligan does. "
                "Check MULLIGAN_URL, and MULLIGAN_ALLOWED_HOSTS on the server."
            ) from None
        if response.is_server_error:
            raise Unreachable(message)
        if response.status_code == 401 and "Authorization" not in self._http.headers:
            advice = _TOKEN_IN_A_JOB if _is_in_a_job() else "Set MULLIGAN_TOKEN to one from `mulligan token create`."
            message = f"There is no token. {advice}"
        raise Refused(response.status_code, message, errors)

    def get(self, path: str) -> Any:
        return self.request("GET", path).json()

    def each(self, path: str, **query: Any) -> Iterator[Any]:
        """The rows of a list, fetched a page at a time as they are read."""
        query = {"page_size": 1000} | {name: value for name, value in query.items() if value is not None}
        while True:
            page = self.request("GET", path, params=query).json()
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor: behind a proxy, the link's host may be one that we cannot reach.
            query["cursor"] = httpx.URL(page["next"]).params["cursor"]
