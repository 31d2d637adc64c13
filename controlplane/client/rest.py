"""Another name for `mulligan.rest`."""

import sys

import mulligan.rest
from mulligan.rest import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.rest
