"""Another name for `mulligan.errors`."""

import sys

import mulligan.errors
from mulligan.errors import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.errors
