import re
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

ALERTS = Path(__file__).parents[3] / "examples" / "alerts.yaml"


def scrape(api):
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    return {(s.name.removeprefix("mulligan_"), *s.labels.values()): s.value for f in families for s in f.samples}


def test_metrics_follow_the_work_and_outlast_a_scheduler(rig, api):
    worker = rig.join("w")
    rig.submit({"retry.local": 1, "backoff.base": 2, "backoff.jitter": "none"}), worker.fail()
    rig.restart_scheduler(), rig.advance(4), worker.finish()
    rig.submit({"scheduling_backoff.enabled": True, "scheduling_backoff.interval": "1h"}, requires={"gpus": 1})
    rig.advance(60)
    found = scrape(api)
    expected = {
        ("attempts_total", "exit", "default"): 1,
        ("attempts_total", "succeeded", "default"): 1,
        ("attempts_total", "lost", "default"): 0,
        ("retries_total", "retry_local", "default"): 1,
        ("backoff_seconds_total", "default"): 4,
        ("scheduling_backoffs_total", "default"): 1,
        ("queue_depth", "default"): 1,
        ("queue_oldest_wait_seconds", "default"): 60,
        ("workers", "online"): 1,
        ("scheduler_up",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found["scheduler_pass_seconds_count",] > 5


def test_the_example_alerts_name_real_metrics(api, client):
    rules = [rule["expr"] for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
    named = {name.removesuffix("_bucket") for name in re.findall(r"mulligan_\w+", " ".join(rules))}
    assert set() < named <= set(re.findall(r"# TYPE (\w+)", api.client.get("/metrics").text))
    assert client.get("/metrics").status_code == 401
