import msgspec
import pytest

from controlplane.wire import messages
from controlplane.wire.messages import VERSION, Update


def test_fields_from_a_later_release_are_ignored():
    payload = msgspec.msgpack.encode({"version": VERSION, "worker": "w", "incarnation": "i", "novelty": 1})
    assert messages.decode(payload, Update) == Update(VERSION, "w", "i")


@pytest.mark.parametrize("payload", [b"", b"\xff\xfe", messages.encode(Update(VERSION + 1, "w", "i"))])
def test_garbage_and_later_protocols_are_refused(payload):
    with pytest.raises(messages.Unreadable):
        messages.decode(payload, Update)
