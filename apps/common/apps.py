from django.apps import AppConfig
from django.db.models import Field, ForeignObject

from apps.common import long_lists


class CommonConfig(AppConfig):
    name = "apps.common"

    def ready(self) -> None:
        Field.register_lookup(long_lists.In)
        ForeignObject.register_lookup(long_lists.RelatedIn)
