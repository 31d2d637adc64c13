"""The application that `mulligan web` serves."""

import os

import django
from django.urls import get_resolver
from django.utils.module_loading import import_string

from controlplane import logs

os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
logs.configure()
django.setup()
get_resolver().check()  # imports every view now, not during the first request
application = import_string("apps.api.gateway.Gateway")()
