"""What all messages are built from."""

from typing import Annotated

from msgspec import Meta, Struct

from controlplane.core.parsing.units import LONGEST

Seconds = Annotated[float, Meta(ge=0, le=LONGEST)]
Count = Annotated[int, Meta(ge=0, le=2**62)]


class Message(Struct, omit_defaults=True):
    pass
