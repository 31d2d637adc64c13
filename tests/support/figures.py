"""The same figures, as each page, export, route and metric gives them."""

import csv
import io
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

RESULTS = ("succeeded", "retried", "failed")


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def exported(browser, query=""):
    return csv_rows(b"".join(browser.get(f"/retries.csv?{query}").streaming_content).decode())


def in_metrics(text, queue=None):
    found = Counter()
    for sample in (sample for family in text_string_to_metric_families(text) for sample in family.samples):
        if queue in (None, sample.labels.get("queue")):
            if sample.name == "mulligan_results_total":
                found[sample.labels["result"]] += sample.value
            elif sample.name == "mulligan_retries_withdrawn_total":
                found["retried"] -= sample.value
    return tuple(found[result] for result in RESULTS)


def failures_everywhere(browser, api, query):
    """The number of failed attempts, by where it is shown."""
    failures, retries = browser.get(f"/failures/?{query}").context, browser.get(f"/retries/?{query}").context
    return {
        "Failures": failures["failed_attempts"],
        "its causes": sum(summary.count for summary in failures["summaries"]),
        "their trends": sum(sum(summary.trend) for summary in failures["summaries"]),
        "Retries": retries["failed_attempts"],
        "CSV": sum(row["counts_as"] in ("retried", "failed") for row in exported(browser, query)),
        "failures/": sum(cause["count"] for cause in api.all(f"failures/?{query}")),
        "failures/retries/": api.get(f"failures/retries/?{query}")["failed_attempts"],
    }
