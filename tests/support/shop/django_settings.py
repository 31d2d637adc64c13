"""Makes the shop a Django project, where DJANGO_SETTINGS_MODULE names this."""

import os

DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["SHOP_LEDGER"] + ".db"}}
