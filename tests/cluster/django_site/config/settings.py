import json
import os

import django

SECRET_KEY = "for tests"
INSTALLED_APPS = ["shop"] + (["django_tasks"] if django.VERSION < (6,) else [])
ROOT_URLCONF = "config.urls"
USE_TZ, TIME_ZONE = True, "Asia/Tokyo"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["SITE_FOLDER"] + "/site.sqlite3"}}
TASKS = {
    "default": {
        "BACKEND": "mulligan.django.MulliganBackend",
        "QUEUES": ["default", "mail", "eilt sehr"],
        "OPTIONS": json.loads(os.environ["SITE_OPTIONS"]),
    }
}
