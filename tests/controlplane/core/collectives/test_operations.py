import pytest

from controlplane.core.collectives.operations import Failed, Operation, check_agreement, combine
from controlplane.core.failures import groups
from controlplane.core.policy.resolution import Layer, resolve
from controlplane.core.scheduling.lanes import DRIVER
from mulligan import vectors


def reduced(op, dtype, *values):
    inputs = {rank: vectors.pack([value], dtype) for rank, value in reversed(list(enumerate(values)))}
    return vectors.unpack(combine(Operation("allreduce", op, dtype, 1), inputs), dtype)[0]


@pytest.mark.parametrize("dtype", vectors.DTYPES)
def test_each_op_over_each_type(dtype):
    assert [reduced(op, dtype, 2, 7, 1) for op in ("sum", "min", "max")] == [10, 1, 7]


def test_float32_is_rounded_at_each_step():
    assert (reduced("sum", "float32", 2**24, 1, 1), reduced("sum", "float32", 1, 1, 2**24)) == (2**24, 2**24 + 2)


@pytest.mark.parametrize(("dtype", "most"), [("int32", 2**31), ("uint32", 2**32), ("int64", 2**63), ("uint64", 2**64)])
def test_an_integer_sum_that_does_not_fit_is_an_error(dtype, most):
    assert reduced("sum", dtype, most - 2, 1) == most - 1
    with pytest.raises(Failed, match="overflows"):
        reduced("sum", dtype, most - 1, 1)


@pytest.mark.parametrize(("value", "dtype"), [(-1, "uint32"), (0.5, "int64"), (1e39, "float32"), ("1", "float64")])
def test_an_input_that_its_type_cannot_hold_is_named(value, dtype):
    with pytest.raises(ValueError, match="Element 1 is"):
        vectors.pack([0, value], dtype)


def test_a_driver_must_agree_on_all_but_the_length():
    members = dict.fromkeys(range(3), Operation("reduce", "sum", "int32", 5, DRIVER))
    check_agreement(members | {DRIVER: Operation("reduce", "sum", "int32", None, DRIVER)})
    with pytest.raises(Failed, match=r"ranks 0-2 called .*; the driver called reduce\(max"):
        check_agreement(members | {DRIVER: Operation("reduce", "max", "int32", None, DRIVER)})


def test_the_replacement_budget_is_exact():
    assert groups.replacement_budget(100, resolve([Layer("global", {"group.failed_fraction": 0.29})])) == 29
