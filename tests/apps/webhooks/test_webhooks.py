import pytest
from django.utils import timezone

from apps.webhooks import sending
from apps.webhooks.addresses import check_address, read_url
from controlplane.core.faults import BadValue
from tests.support.receiver import receiving
from tests.support.servers import free_port


@pytest.fixture
def hook(api):
    port = free_port()
    return api.post("webhooks/", {"url": f"http://localhost:{port}/in"}) | {"port": port}


def deliveries(api, hook):
    return api.all(f"webhooks/{hook['id']}/deliveries/")[::-1]


def told(api, hook):
    return [delivery["payload"]["type"] for delivery in deliveries(api, hook)]


def send(hook):
    with sending.new_client() as http:
        return sending.send_due(http, hook["id"])


def test_ends_limits_breakers_and_lost_workers_are_told(rig, api, hook):
    worker = rig.join("w")
    rig.submit(), worker.finish()
    api.set_policy("global", {"breaker.enabled": True, "breaker.min_attempts": 1})
    rig.submit({"limits.process_failures": 1}), worker.fail()
    api.post(f"jobs/{api.submit()}/cancel/")
    worker.is_beating = False
    rig.advance(40)
    assert told(api, hook) == [
        *("job.succeeded", "job.limit_reached", "job.failed", "breaker.opened", "job.cancelled", "worker.lost")
    ]


def test_a_quarantine_is_told_and_only_chosen_events_are(rig, api, hook):
    api.patch(f"webhooks/{hook['id']}/", {"events": ["worker.quarantined"]})
    bad, good = rig.join("bad"), rig.join("good")
    api.submit_many(20), rig.run()
    for _ in range(5):
        bad.fail(), good.finish()
    assert [delivery["payload"]["data"]["worker"] for delivery in deliveries(api, hook)] == ["bad"]


@pytest.mark.parametrize("status", [400, 307])
def test_an_event_that_is_refused_or_redirected_holds_up_no_other(api, hook, status):
    api.post(f"webhooks/{hook['id']}/ping/"), api.post(f"jobs/{api.submit()}/cancel/")
    with receiving(hook["port"], hook["secret"], lambda event: status if event["type"] == "ping" else 200) as events:
        assert send(hook)
    assert [event["type"] for event in events] == ["ping", "job.cancelled"]
    assert [(d["state"], d["log"][0]["status"]) for d in deliveries(api, hook)] == [
        ("pending", status),
        ("delivered", 200),
    ]


def test_a_receiver_that_is_down_gets_one_try_and_deliveries_are_given_up_and_pruned(api, hook, clock):
    api.post(f"webhooks/{hook['id']}/ping/"), api.post(f"webhooks/{hook['id']}/ping/")
    assert not send(hook)
    clock.shift(4 * 86400), sending.tidy(timezone.now())
    assert [(d["state"], d["tries"]) for d in deliveries(api, hook)] == [("failed", 1), ("failed", 0)]
    clock.shift(4 * 86400), sending.tidy(timezone.now())
    assert deliveries(api, hook) == []


@pytest.mark.parametrize("address", ["169.254.0.9", "fe80::1%lo", "::ffff:169.254.0.9", "fd00:ec2::254"])
def test_link_local_addresses_are_refused(address):
    check_address("10.0.0.1")
    with pytest.raises(BadValue, match="link-local"):
        check_address(address)


@pytest.mark.parametrize(
    "url",
    [
        "http://169.254.0.9/",
        "http://2851995657/",
        "https://[fe80::1]/",
        "file:///x",
        "http://",
        "http://a:99999",
        "http://a..b/",
    ],
)
def test_a_url_is_checked_without_a_connection(url):
    with pytest.raises(BadValue):
        read_url(url)


def test_the_secret_is_shown_once(api, hook):
    assert hook["secret"] not in str([api.all("webhooks/"), api.all("audit/")])
