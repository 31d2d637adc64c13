from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models import Field, ForeignObject

from apps.common import database, long_lists, patterns


class CommonConfig(AppConfig):
    name = "apps.common"

    def ready(self) -> None:
        connection_created.connect(database.set_up_session)
        connection_created.connect(patterns.add_to_sqlite)
        Field.register_lookup(long_lists.In)
        ForeignObject.register_lookup(long_lists.RelatedIn)
