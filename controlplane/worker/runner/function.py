"""The handler for an app's own function."""

import difflib
import importlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from . import results
from .errors import OwnCode
from .handler import Fields, Handler

if TYPE_CHECKING:
    import asyncio

_CANCEL_TIME = 2.0


class FunctionHandler(Handler):
    def __init__(self, target: str) -> None:
        self.own, self._function = OwnCode(target), _load(target)
        self._loop: asyncio.AbstractEventLoop | None = None

    def call(self, target: str, arguments: Fields, envelope: str) -> Fields:
        result = self._function(**arguments)
        if isinstance(result, Awaitable):
            result = self._await(result)
        return {"result": results.encode(result)}

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        """One loop serves all calls, so that a module can keep its sessions and connection pools."""
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        try:
            return self._loop.run_until_complete(awaitable)
        finally:
            self._cancel_leftovers(self._loop)

    def _cancel_leftovers(self, loop: "asyncio.AbstractEventLoop") -> None:
        """A library's tasks and timers stay: they keep those pools alive."""
        import asyncio

        left = [task for task in asyncio.all_tasks(loop) if any(frame in self.own for frame in task.get_stack())]
        for task in left:
            task.cancel()
        if left:
            self.is_spent = bool(loop.run_until_complete(asyncio.wait(left, timeout=_CANCEL_TIME))[1])
        for handle in (*getattr(loop, "_scheduled", ()), *getattr(loop, "_ready", ())):  # no public call lists them
            if self.own.defines(handle._callback):
                handle.cancel()


def _load(target: str) -> Callable[..., Any]:
    module, _, path = target.partition(":")
    found: Any = importlib.import_module(module)
    for name in path.split("."):
        if not hasattr(found, name):
            similar = "".join(f" Did you mean {other}?" for other in difflib.get_close_matches(name, dir(found), 1))
            raise ImportError(f"Module {module} has no function {path}.{similar}")
        found = getattr(found, name)
    if not callable(found):
        raise TypeError(f"{target} is of type {type(found).__name__}, and cannot be called.")
    return found  # type: ignore[no-any-return]
