"""Another name for `mulligan.types`."""

import sys

import mulligan.types
from mulligan.types import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.types
