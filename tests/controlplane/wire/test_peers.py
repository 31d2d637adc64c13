from typing import get_args

import msgspec

from controlplane.wire.peers import ToHub, ToRank


def test_the_tags_are_those_that_workers_of_the_first_release_use():
    tags = {kind.__name__: msgspec.inspect.type_info(kind).tag for kind in get_args(ToHub | ToRank)}
    assert tags == {
        "RankInput": "Input",
        "AwaitingOutput": "Waiting",
        "OutputReceived": "Satisfied",
        "RankOutput": "Output",
        "ResendInput": "SendAgain",
        "HubClosing": "Closing",
    }
