import pytest


@pytest.mark.parametrize("host", ["10.1.2.3:8000", "[fd00::1]", "my_service", "not a host", ""])
@pytest.mark.parametrize("is_behind_proxy", [False, True])
def test_only_the_probes_answer_whatever_the_host(client, db, settings, host, is_behind_proxy):
    settings.SECURE_SSL_REDIRECT, settings.SECURE_REDIRECT_EXEMPT = is_behind_proxy, ["^(healthz|readyz)/?$"]
    probes, others = ("/healthz", "/healthz/", "/readyz"), ("/", "/login/", "/api/v1/jobs/", "/metrics", "/healthz/x")
    assert [client.get(path, HTTP_HOST=host).status_code for path in probes] == [200] * len(probes)
    assert [client.get(path, HTTP_HOST=host).status_code for path in others] == [400] * len(others)
