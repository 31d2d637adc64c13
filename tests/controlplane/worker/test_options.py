import pytest

from controlplane.core.parsing.errors import Invalid
from controlplane.worker.options import read_options


def test_flags_are_read_as_people_type_them(monkeypatch):
    monkeypatch.setenv("KEY", "x")
    offer = read_options(queues="a, b.c,", label=["gpu = a100"], memory="2 GB", gpus="0,1", pass_env=["KEY"]).offer
    assert (offer.queues, offer.labels, offer.memory) == (("a", "b.c"), {"gpu": "a100"}, 2 * 10**9)
    assert (offer.gpus, offer.secrets) == (("0", "1"), ("KEY",))


@pytest.mark.parametrize("secret", ["NOT_SET_ANYWHERE", "MULLIGAN_DATA_DIR"])
def test_every_bad_flag_is_named(secret):
    with pytest.raises(Invalid) as refusal:
        read_options(
            name="a b", queues="a..b", slots=0, label=["gpu"], memory="lots", pass_env=[secret], workdir="/no/such"
        )
    named = [fault.field for fault in refusal.value.errors]
    assert named == ["--name", "--queues", "--slots", "--label", "--memory", "--pass-env", "--workdir"]
