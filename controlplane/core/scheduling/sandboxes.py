"""Which tasks may run only in a sandbox. It is not stored, so a policy edit reaches all that wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from controlplane.core.policy.resolution import Layer, resolve, scopes_for

REQUIRED, NETWORK = "sandbox.required", "sandbox.network"


class Confinement(NamedTuple):
    why: str = ""  # the setting that calls for a sandbox, if one does
    has_network: bool = True


@dataclass(frozen=True, slots=True)
class SandboxRules:
    layers: Mapping[str, Layer] = field(default_factory=dict)  # by scope: those that set or lock one of the keys
    _known: dict[tuple[str, str, str], Confinement] = field(default_factory=dict, compare=False)

    def of(self, app: str, queue: str, first_queue: str = "") -> Confinement:
        """A re-put task is held to both its queues, so that a re-put is no way out."""
        if (key := (app, queue, first_queue)) not in self._known:
            found = [self._in_queue(app, name) for name in (queue, first_queue) if name]
            why = next((each.why for each in found if each.why), "")
            self._known[key] = Confinement(why, all(each.has_network for each in found))
        return self._known[key]

    def _in_queue(self, app: str, queue: str) -> Confinement:
        policy = resolve(self.layers[scope] for scope in scopes_for(queue, app) if scope in self.layers)
        if policy[REQUIRED]:
            return Confinement(f"{policy.sources[REQUIRED]} sets {REQUIRED}", policy[NETWORK])
        return Confinement("" if policy[NETWORK] else f"{policy.sources[NETWORK]} turns {NETWORK} off", policy[NETWORK])
