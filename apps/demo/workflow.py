"""The demo's workflow. It fails for the market `ch`, until someone fixes the app demo-load."""

from typing import Any

NIGHTLY: dict[str, Any] = {
    "name": "demo-nightly",
    "description": "Cleans each of a day's files of orders, and loads them. It pages someone if that fails.",
    "parameters": {"day": {"type": "string"}, "markets": {"type": "list", "default": ["de", "fr", "us"]}},
    "steps": [
        {"name": "extract", "app": "demo-extract", "params": {"day": "{{params.day}}"}},
        {"name": "currencies", "app": "demo-currencies", "params": {"markets": "{{params.markets}}"}},
        {
            "name": "clean",
            "app": "demo-clean",
            "each": "{{steps.extract.result.files}}",
            "params": {"file": "{{item}}"},
        },
        {
            "name": "load",
            "app": "demo-load",
            "params": {"counts": "{{steps.clean.results}}", "currencies": "{{steps.currencies.result}}"},
        },
        {"name": "publish", "app": "demo-publish", "params": {"rows": "{{steps.load.result.rows}}"}},
        {
            "name": "alert",
            "app": "demo-page",
            "after": [{"step": "load", "on": "failure"}],
            "params": {"reason": "{{steps.load.reason}}"},
        },
    ],
}
