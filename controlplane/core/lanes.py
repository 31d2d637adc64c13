"""A lane holds the due tasks that any worker would judge alike, so each lane is judged once, not each task."""

import hashlib
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from controlplane.core.needs import Needs


class Lane(Struct, frozen=True):
    queue: str
    needs: Needs = Needs()
    stay_on: str = ""  # a local retry waits for this worker, while it is there
    leave: str = ""  # a re-put does not return to this worker,
    may_return: bool = False  # unless its patience has run out and no other could take it
    job: int = 0  # a job of many tasks has lanes of its own, so that its limits hold back no other job
    is_driver: bool = False

    @property
    def key(self) -> str:
        return _key(self)


@lru_cache(maxsize=4096)
def _key(lane: Lane) -> str:
    """Keys are stored, so equal lanes must get one key in every process, also after a field is added."""
    fields = asdict(lane) | asdict(lane.needs) | {"needs": None, "cpus": float(lane.needs.cpus)}
    stated = {name: value for name, value in sorted(fields.items()) if value}
    return hashlib.blake2b(msgspec.json.encode(stated), digest_size=12).hexdigest()


class Candidate(Struct, frozen=True):
    """A due task, as the planner sees it."""

    task: int
    job: int
    priority: int = 0
    failed_on: tuple[tuple[str, str], ...] = ()  # worker and host, the longest ago first
    following: int = 0  # how many more of its array are due, and are made if they are placed
    most_running: int | None = None  # its job's limit

    def has_room(self, running: int) -> bool:
        return self.most_running is None or running < self.most_running
