"""Another name for `mulligan.task`."""

import sys

import mulligan.task
from mulligan.task import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.task
