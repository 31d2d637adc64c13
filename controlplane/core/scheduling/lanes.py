"""Lanes: due tasks with the same queue, needs and retry constraint. The planner checks each lane once."""

import hashlib
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from controlplane.core.scheduling.needs import Needs

DRIVER = -1  # its task's index


class Lane(Struct, frozen=True):
    """What the tasks of one lane have in common. Its field names are hashed into stored keys: never rename one."""

    queue: str
    needs: Needs = Needs()
    stay_on: str = ""  # a local retry waits for this worker, while it is there
    leave: str = ""  # a re-put does not return to this worker,
    may_return: bool = False  # unless its patience has run out and no other could take it
    job: int = 0  # a job of many tasks has lanes of its own, so that its limits hold back no other job
    is_driver: bool = False
    company: int = 0  # the members of a group that must be placed together with its first task,
    company_needs: Needs | None = None  # and what each of them needs
    is_replacement: bool = False  # the rest of its group waits for it, so it goes before all else
    app: str = ""  # a worker may be quarantined for it
    company_app: str = ""
    host: str = ""  # rank 0 is replaced where the others look for it

    @property
    def of_members(self) -> "Lane":
        return Lane(self.queue, self.company_needs or Needs(), app=self.company_app)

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
    due_at: float = 0

    def has_room(self, running: int) -> bool:
        return self.most_running is None or running < self.most_running
