"""What the members of the tests' groups run: python members.py FUNCTION. What it returns is the task's result."""

import math
import random
import struct
import sys
import threading
import time
from pathlib import Path

from mulligan import CollectiveMismatch, CollectiveTimeout, GroupBroken, TaskError, current_task

task = current_task()


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except TaskError as error:
        return f"{type(error).__name__}: {error}"
    return None


def wait_for(path):
    while not Path(path).exists():
        time.sleep(0.02)


def sum_in_any_order():
    bits = set()
    for _ in range(20):
        time.sleep(random.random() / 100)
        bits.add(struct.pack("d", *task.allreduce([[1e16, 1, -1e16, 1][task.rank]])).hex())
    return list(bits)


def back_to_back(count):
    wrong = 0
    for number in range(int(count)):
        if random.random() < 0.2:
            time.sleep(random.random() / 1000)
        wrong += task.allreduce([number, task.rank], dtype="int64") != [number * task.size, sum(range(task.size))]
        if number == 0:
            print("going", flush=True)
    return wrong


def timeouts_and_misuse(folder):
    """The last rank comes to each operation only when rank 0 has done with it alone."""
    seen, mine = {}, [task.rank + 1]
    if task.rank:
        for step in ("polled", "doubled", "misused"):
            wait_for(f"{folder}/{step}")
            seen[step] = task.allreduce(mine)
    else:
        seen["polls"] = [refusal(task.allreduce, mine, timeout=0).split(":")[0] for _ in range(3)]
        mine[0] = 99  # too late: the input was taken at the first call
        Path(folder, "polled").touch()
        seen["polled"] = task.allreduce(mine)

        timeout = 0.001
        while "doubled" not in seen:
            try:
                seen["doubled"] = task.allreduce([1], timeout=timeout) if timeout == 0.001 else task.resume(timeout)
            except CollectiveTimeout:
                timeout *= 2
                Path(folder, "doubled").touch()

        refusal(task.allreduce, [1], timeout=0)
        blocked = threading.Thread(target=lambda: seen.update(misused=task.resume()))
        blocked.start()
        seen["refused"] = [refusal(task.allreduce, [2]), refusal(task.barrier)]
        other = threading.Thread(target=lambda: seen["refused"].append(refusal(task.allreduce, [1], op="max")))
        other.start(), other.join()
        Path(folder, "misused").touch()
        blocked.join()
    return seen


def every_kind():
    if task.is_driver:
        task.broadcast({"rate": 0.1}, root="driver")
        return {"total": task.reduce(op="max", dtype="uint64"), "barrier": refusal(task.barrier)}
    seen = {"plan": task.broadcast(root="driver"), "word": task.broadcast(f"from {task.rank}", root=1)}
    task.barrier()
    seen["joined"] = task.allreduce(str(task.rank), op=lambda left, right: left + right)
    seen["nan"] = math.isnan(task.allreduce([math.nan if task.rank else 1], op="min")[0])
    seen["overflow"] = refusal(task.allreduce, [2**30], dtype="int32")
    seen["too large"] = refusal(task.allreduce, [0.0] * (2**17 + 1))
    try:
        task.allreduce([0] * (1 + (task.rank == 2)))
    except CollectiveMismatch as error:
        seen["disagreement"] = str(error)
    seen["total"] = task.reduce([2**64 - 1 - task.rank], op="max", dtype="uint64")
    return seen


def one_goes(how):
    task.barrier()
    if task.rank == 1:
        print("alone", flush=True)
        return time.sleep(600) if how == "killed" else None
    try:
        task.barrier()
    except GroupBroken as error:
        print(error, task.health(), flush=True)
    return None


task.set_result(globals()[sys.argv[1]](*sys.argv[2:]))
