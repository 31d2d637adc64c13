"""Django's settings. Users change them through MULLIGAN_* variables; see docs/commands.md."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import environ
from psycopg import IsolationLevel

from controlplane import __version__, config

_PACKAGE = Path(__file__).resolve().parent
# The wheel holds templates and static files inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent


def _database(url: str) -> dict[str, Any]:
    if not url:
        database = {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": config.private_dir(config.data_dir()) / "db.sqlite3",
        }
    elif url.startswith(("postgres://", "postgresql://", "sqlite://")):
        database = environ.Env.db_url_config(url)
    else:
        raise config.ConfigError("MULLIGAN_DATABASE_URL must begin with postgresql:// or sqlite://.")
    if str(database["ENGINE"]).endswith("sqlite3"):
        # IMMEDIATE takes the write lock first, so that writers wait for each other and do not fail.
        options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"}
    else:
        # Without keepalives, a server that has vanished would hold a request, or the scheduler, for many minutes.
        options = {"connect_timeout": 3, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
        # Row locks settle every race here. At a stricter default of the server's, the one who waited would fail.
        options["isolation_level"] = IsolationLevel.READ_COMMITTED
    given: Any = database.get("OPTIONS", {})
    return {**database, "OPTIONS": options | given, "CONN_MAX_AGE": 300, "CONN_HEALTH_CHECKS": True}


REDIS_URL = config.redis_url()
WORKER_TIMEOUT = config.worker_timeout()
PUBLIC_URL = config.public_url()

SECRET_KEY = config.secret_key()
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *config.setting("ALLOWED_HOSTS").replace(",", " ").split()]
BEHIND_PROXY = config.behind_proxy()
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz)/?$"]
    SECURE_HSTS_SECONDS = 30 * 86400  # less than the year that browsers' preload lists demand
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
DATABASES = {"default": _database(config.setting("DATABASE_URL"))}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = 10 * 2**20

INSTALLED_APPS = [
    "apps.accounts",
    "apps.audit",
    "apps.catalog",
    "apps.common",
    "apps.dashboard",
    "apps.failures",
    "apps.history",
    "apps.usage",
    "apps.jobs",
    "apps.monitoring",
    "apps.policies",
    "apps.queues",
    "apps.scheduler",
    "apps.schedules",
    "apps.suggestions",
    "apps.trends",
    "apps.webhooks",
    "apps.workers",
    "apps.workflows",
    "axes",
    "csp",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "drf_standardized_errors",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "apps.api.middleware.api_manners",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "apps.dashboard.middleware.DatabaseOutages",
    "apps.dashboard.middleware.SignedOutButtons",
    "axes.middleware.AxesMiddleware",
]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "form-action": ["'self'"],
        **{directive: ["'none'"] for directive in ("base-uri", "frame-ancestors", "object-src")},
    }
}
ROOT_URLCONF = "controlplane.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Served from where they lie, so that there is no collectstatic step.
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
SIGN_ON = config.sign_on()
PASSWORDS = config.passwords()
# A session lasts only while the backend that began it is listed, so turning either way off ends its sessions.
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    *(["django.contrib.auth.backends.ModelBackend"] if PASSWORDS else []),
    *(["apps.accounts.services.sign_on.SignedOn"] if SIGN_ON.issuer else []),
]
# By name and address together, so that a stranger cannot lock the real user out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "apps.api.authentication.client_address"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False
AXES_LOCKOUT_TEMPLATE = "429.html"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
# Cookies ignore the port, so the usual names would clash with any other Django site on localhost.
SESSION_COOKIE_NAME = "mulligan_session"

USE_I18N = False
TIME_ZONE = "UTC"
LOGGING_CONFIG = None  # controlplane.logs

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "apps.api.authentication.BearerAuthentication",
        "apps.api.authentication.BrowserAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["apps.api.parsing.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "apps.api.parsing.AlwaysJson",
    "DEFAULT_PAGINATION_CLASS": "apps.api.pagination.OldestFirst",
    "DEFAULT_SCHEMA_CLASS": "apps.api.schema.Schema",
    "EXCEPTION_HANDLER": "drf_standardized_errors.handler.exception_handler",
    "UNICODE_JSON": False,  # an error may echo half of a surrogate pair, which UTF-8 cannot carry
}
DRF_STANDARDIZED_ERRORS = {"EXCEPTION_HANDLER_CLASS": "apps.api.errors.Handler"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Mulligan",
    "DESCRIPTION": "Runs Celery tasks, Python functions and programs as jobs, and deals with their failures.",
    "VERSION": __version__,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "/static/icon.svg",
}
