"""Both streams of an attempt's log, in order: what may be asked for, and the answer."""

from base64 import b64encode
from typing import Any

from rest_framework import serializers

from apps.common.inputs import InputSerializer, ParsedField, typed_field
from apps.jobs.queries.output.parts import Page, Part
from apps.jobs.queries.output.sections import format_cursor, read_cursor
from controlplane.core.policy.value_types import Choice, Count
from controlplane.wire.messages import STREAMS


class OutputQuery(InputSerializer):
    stream = typed_field(Choice(*STREAMS), "Only this one. The default is both.")
    after = ParsedField(
        read_cursor, {"type": "string", "pattern": "^[0-9]{1,18},[0-9]{1,18}$"}, "The last answer's `next`."
    )
    tail = typed_field(Count(most=2**62), "Begin this many bytes before the end of each stream.")


class OutputPartSerializer(serializers.Serializer[Part]):
    """Bytes that came on one stream, with none of the other between them."""

    stream = serializers.CharField(help_text="stdout or stderr.")
    offset = serializers.IntegerField(help_text="Of its first byte, in that stream.")
    line = serializers.IntegerField(allow_null=True, help_text="The line of that stream in which it begins, from 1.")
    text = serializers.CharField(allow_blank=True)
    base64 = serializers.CharField(allow_null=True, help_text="The exact bytes, if they are not UTF-8.")
    dropped = serializers.IntegerField(help_text="Above 0, it stands for so many bytes that were not kept.")

    def to_representation(self, part: Part) -> dict[str, Any]:
        try:
            text, exact = part.data.decode(), None
        except UnicodeDecodeError:
            text, exact = part.data.decode(errors="replace"), b64encode(part.data).decode()
        place = {"stream": part.stream, "offset": part.offset, "line": part.line}
        return place | {"text": text, "base64": exact, "dropped": part.dropped}


class OutputSerializer(serializers.Serializer[Page]):
    """A page of an attempt's output."""

    parts = OutputPartSerializer(many=True)
    next = serializers.SerializerMethodField(help_text="Pass it back as `after`.")
    sizes = serializers.DictField(child=serializers.IntegerField(), help_text="The bytes written to each stream.")
    has_more = serializers.BooleanField(help_text="More can be read at once.")
    complete = serializers.BooleanField(help_text="The attempt has ended, and nothing follows.")
    ordered = serializers.BooleanField(source="is_ordered", help_text="False if its worker recorded no order.")

    def get_next(self, page: Page) -> str:
        return format_cursor(page.next)
