from datetime import date
from pathlib import Path

import pytest

from mulligan import bodies


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"n": 1, "source": Path("a.png")}, "params.source: A value of type PosixPath is not JSON."),
        ({"days": [None, {"at": date(2030, 1, 1)}]}, "params.days.1.at: A value of type date is not JSON."),
        ({"by": {(1, 2): 3}}, "params.by: A key of type tuple is not JSON."),
    ],
)
def test_what_is_not_json_is_named(params, said):
    with pytest.raises(TypeError) as caught:
        bodies.encode({"app": "resize", "params": params})
    assert str(caught.value).startswith(said)
