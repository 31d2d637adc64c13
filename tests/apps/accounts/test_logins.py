import pytest

from apps.accounts.services.server import reset_password


@pytest.fixture
def log_in(client, db, settings):
    settings.BEHIND_PROXY = True

    def post(password, path="/login/", forwarded="192.0.2.1"):
        client.cookies.clear()
        return client.post(
            path, {"username": "kim", "password": password}, headers={"X-Forwarded-For": forwarded}
        ).status_code

    return post


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
def test_five_wrong_passwords_block_that_address_for_a_while(log_in, clock, path):
    password = reset_password("kim", "admin")
    claims = [f"198.51.100.{number}, 192.0.2.1" for number in range(5)]
    assert [log_in("wrong", path, claim) for claim in claims] == [200] * 4 + [429]
    assert (log_in(password, path), log_in(password, path, "192.0.2.2")) == (429, 302)
    clock.shift(16 * 60)
    assert log_in(password, path) == 302


def test_a_new_password_lifts_the_block(log_in):
    assert [log_in("wrong") for _ in range(5)][-1] == 429
    assert log_in(reset_password("kim", "viewer")) == 302
