"""Parts of the pages' paths."""

from django.urls.converters import StringConverter


class PageName(StringConverter):
    """A queue's or an app's name. `new/` is the form that makes one, so one that is named so is spelled `~new`."""

    def to_python(self, value: str) -> str:
        return "new" if value == "~new" else value

    def to_url(self, value: object) -> str:
        return "~new" if str(value) == "new" else str(value)
