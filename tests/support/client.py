"""The REST API in this process, through Django's test client."""

import json

from django.test import Client

from apps.accounts.services.tokens import create_token


class Api:
    def __init__(self, role="admin", user=None, **token_options):
        self.token = create_token(user or role, role, **token_options)
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})

    def send(self, method, path, body=None, **headers):
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.generic(method, f"/api/v1/{path}", content, "application/json", headers=headers)

    def call(self, method, path, body=None, **headers):
        response = self.send(method, path, body, **headers)
        assert response.status_code < 300, response.content
        return response.json() if response.content else None

    def get(self, path):
        return self.call("GET", path)

    def all(self, path):
        return self.get(path)["results"]

    def post(self, path, body=None, **headers):
        return self.call("POST", path, body, **headers)

    def patch(self, path, body, **headers):
        return self.call("PATCH", path, body, **headers)

    def refused(self, status, method, path, body=None, **headers):
        """The refusal's sentence."""
        response = self.send(method, path, body, **headers)
        assert response.status_code == status, response.content
        return " ".join(error["detail"] for error in response.json()["errors"])

    def faults(self, method, path, body=None, **headers):
        """A 400's sentences, by field."""
        response = self.send(method, path, body, **headers)
        assert response.status_code == 400, response.content
        return {error["attr"]: error["detail"] for error in response.json()["errors"]}

    def submit(self, **fields):
        return self.post("jobs/", {"app": "hello"} | fields)["id"]

    def submit_many(self, count, **fields):
        return self.post("jobs/bulk/", {"jobs": [{"app": "hello"} | fields] * count})["ids"]

    def queue(self, name, **fields):
        return self.post("queues/", {"name": name} | fields)

    def set_policy(self, scope, values, **fields):
        return self.patch(f"policies/{scope}/", {"values": values} | fields)

    def job(self, job):
        return self.get(f"jobs/{job}/")

    def state(self, job):
        return self.job(job)["state"]

    def reason(self, job):
        reason = self.job(job)["reason"]
        return reason["code"], reason["message"]

    def counts(self, job):
        return {state: count for state, count in self.job(job)["counts"].items() if count}

    def tasks(self, job, query=""):
        return self.all(f"jobs/{job}/tasks/?{query}")

    def attempts(self, job):
        return self.all(f"jobs/{job}/attempts/")

    def outcomes(self, job):
        return [attempt["outcome"] for attempt in self.attempts(job)]

    def events(self, job, kind=None):
        return [event for event in self.all(f"jobs/{job}/events/") if kind in (None, event["kind"])]
