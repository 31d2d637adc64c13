"""The name that the package `mulligan` had in 0.1.0. It and its modules give the very same objects."""

from typing import TYPE_CHECKING

import mulligan

if TYPE_CHECKING:
    from mulligan import *  # noqa: F403
else:
    __all__ = mulligan.__all__

    def __getattr__(name):
        return getattr(mulligan, name)
