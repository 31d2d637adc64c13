"""Mulligan's own settings, with the bare view in place of its routes."""

from controlplane.settings import *  # noqa: F403
from controlplane.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "bench.peers"]
ROOT_URLCONF = "bench.peers.urls"
