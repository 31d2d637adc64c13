import os

SECRET_KEY = "only an example"
INSTALLED_APPS = ["orders"]
USE_TZ = True
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"

CELERY_BROKER_URL = os.environ["BROKER_URL"]
CELERY_RESULT_BACKEND = CELERY_BROKER_URL
