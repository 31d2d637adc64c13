"""Another name for `mulligan.client`."""

import sys

import mulligan.client
from mulligan.client import *  # noqa: F403  # for type checkers

sys.modules[__name__] = mulligan.client
