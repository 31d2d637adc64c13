"""Iterative map-reduce-update, for a group with a driver. It needs only the standard library."""

import json
from collections.abc import Callable
from typing import Any

from mulligan.task import Op, current_task


def map_reduce_update(
    initial: Callable[[], Any],
    map: Callable[[Any], Any],
    update: Callable[[Any, Any, int], tuple[Any, bool]],
    op: Op = "sum",
    dtype: str = "float64",
) -> Any:
    """Run rounds until `update` says that it is done, and return the last model. Every rank and the driver call it.

    In each round `map(model)` runs on each member, and `update(model, total, round)` on the driver, which returns
    the next model and whether that is the last. A model is anything that JSON can hold. Each round is checkpointed,
    and a group that restarts goes on from there, so `update` must keep all its state in the model.
    """
    task = current_task()
    if not task.is_driver:
        while not (state := task.broadcast(root="driver"))["done"]:
            task.reduce(map(state["model"]), op, dtype, root="driver")
        return state["model"]

    saved = task.load_checkpoint()
    state = json.loads(saved) if saved else {"round": 0, "model": initial(), "done": False}
    # The driver too goes on with what JSON gives back, so a resumed run sees the very same values.
    while not (state := task.broadcast(state, root="driver"))["done"]:
        number = state["round"] + 1
        model, done = update(state["model"], task.reduce(None, op, dtype, root="driver"), number)
        state = {"round": number, "model": model, "done": bool(done)}
        task.checkpoint(json.dumps(state).encode())
    return state["model"]
