from typing import Any

from django.apps import AppConfig
from django.db import connection
from django.db.models.signals import post_migrate

from controlplane.core.parsing.names import DEFAULT_QUEUE


def _ensure_default_queue(**signal: Any) -> None:
    from apps.queues import services

    if {"queues_queue", "policies_policy"} <= set(connection.introspection.table_names()):
        services.ensure_queue(DEFAULT_QUEUE)


class QueuesConfig(AppConfig):
    name = "apps.queues"

    def ready(self) -> None:
        post_migrate.connect(_ensure_default_queue, sender=self)
