"""Another name for `mulligan.rounds`."""

import sys

import mulligan.rounds
from mulligan.rounds import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.rounds
