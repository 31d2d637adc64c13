import pytest
from rest_framework import serializers

from apps.common.inputs import BoundedListField, InputSerializer, typed_field
from controlplane.core.parsing.errors import FieldErrors, Invalid
from controlplane.core.policy.value_types import Count


class PartInput(InputSerializer):
    size = typed_field(Count(1, 9), required=True)


class OrderInput(InputSerializer):
    count = typed_field(Count())
    note = serializers.CharField(required=False, max_length=3)
    parts = BoundedListField(PartInput(), 2)

    def validate_count(self, count):
        if count % 2:
            raise serializers.ValidationError("Give an even number.", "odd")
        return count


def test_drfs_fields_and_hooks_are_listed_beside_ours():
    with pytest.raises(Invalid) as raised:
        OrderInput.read({"count": 1, "note": "long", "parts": [None, {"sise": 1}]})
    assert [(error.field, error.code) for error in raised.value.errors] == [
        ("count", "odd"),
        ("note", "max_length"),
        ("parts.0", "invalid"),
        ("parts.1.sise", "unknown"),
        ("parts.1.size", "required"),
    ]


def test_the_good_fields_come_back_beside_the_errors():
    errors = FieldErrors()
    assert OrderInput.read({"count": "2", "parts": [{}] * 3}, errors) == {"count": 2}
    assert list(map(str, errors.found)) == ["parts: 3 items are too many. Give 2 or fewer."]
