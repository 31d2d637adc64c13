"""Another name for `mulligan.local`."""

import sys

import mulligan.local
from mulligan.local import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.local
