"""Requests to the REST API, with its refusals as exceptions."""

from typing import Any

import httpx

from controlplane import config
from controlplane.client import local


class Unreachable(Exception):
    pass


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def find_login() -> local.Login:
    """From MULLIGAN_URL and MULLIGAN_TOKEN, or else those of the local `mulligan up`."""
    here = local.load() or local.Login("http://127.0.0.1:8000", "")
    url = config.setting("URL", here.url).rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise config.ConfigError(f"MULLIGAN_URL must begin with http:// or https://, and it is {url}.")
    # The local token goes to the local server only.
    token = config.setting("TOKEN", here.token if url.replace("//localhost", "//127.0.0.1") == here.url else "")
    if not token.isascii() or not token.isprintable():
        raise config.ConfigError("MULLIGAN_TOKEN holds characters that no token has. Copy it again.")
    return local.Login(url, token)


class Api:
    def __init__(self, login: local.Login) -> None:
        self.url = login.url
        self._http = httpx.Client(
            base_url=f"{login.url}/api/v1/",
            headers={"Authorization": f"Bearer {login.token}"} if login.token else {},
            timeout=30,
            trust_env=httpx.URL(login.url).host not in ("127.0.0.1", "localhost"),  # no proxy for loopback
        )

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise Unreachable(
                f"Cannot reach Mulligan at {self.url} ({error}). Start it with `mulligan up`, or set MULLIGAN_URL."
            ) from error
        if response.is_success:
            return response
        try:
            message = "\n".join(error["detail"] for error in response.json()["errors"])
        except (ValueError, KeyError, TypeError):
            raise Unreachable(f"{self.url} answered {response.status_code}, and not as Mulligan does.") from None
        if response.is_server_error:
            raise Unreachable(message)
        if response.status_code == 401 and "Authorization" not in self._http.headers:
            message = "There is no token. Set MULLIGAN_TOKEN to one from `mulligan token create`."
        raise Refused(response.status_code, message)

    def get(self, path: str) -> Any:
        return self.request("GET", path).json()

    def all(self, path: str) -> list[Any]:
        rows: list[Any] = []
        cursor: dict[str, str] = {}
        while True:
            page = self.request("GET", path, params={"page_size": 1000, **cursor}).json()
            rows += page["results"]
            if not page["next"]:
                return rows
            cursor = {"cursor": httpx.URL(page["next"]).params["cursor"]}
