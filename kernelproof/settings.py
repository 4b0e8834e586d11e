"""Read from the environment, as `docs/operating.md` lists. Loading them writes nothing."""

import os
import re
import shutil
import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import lazy

from kernelproof.secret import read_or_create_secret
from kernelproof.service_folder import SERVICE_DIR, put_service_first


def _positive_number(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    if not text.replace(".", "", 1).isdecimal() or float(text) <= 0:
        raise ImproperlyConfigured(f"{name} must be a positive number, not {text!r}.")
    return float(text)


def _matching(name: str, default: str, pattern: str, description: str) -> str:
    text = os.environ.get(name) or default
    if text != default and not re.fullmatch(pattern, text):
        raise ImproperlyConfigured(f"{name} must be {description}, not {text!r}.")
    return text


def _connect_in_home(*arguments: Any, **options: Any) -> sqlite3.Connection:
    """Create the home first, since Django's own commands, such as `migrate`, do not."""
    HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    return sqlite3.Connection(*arguments, **options)


# Every entry point loads the settings before any of the apps.
put_service_first()

BASE_DIR = SERVICE_DIR
STARTER_DIR = BASE_DIR / "starter"
SKILLS_DIR = BASE_DIR / "skills"

_data_home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
HOME = Path(os.environ.get("KERNELPROOF_HOME") or _data_home / "kernelproof").expanduser().resolve()

_runner_python = os.path.expanduser(os.environ.get("KERNELPROOF_RUNNER_PYTHON", ""))
# Not resolved: a virtual environment's interpreter is a link, and is known by where the link is.
RUNNER_PYTHON = _runner_python and os.path.abspath(shutil.which(_runner_python) or _runner_python)
ALLOW_UNSANDBOXED = os.environ.get("KERNELPROOF_ALLOW_UNSANDBOXED") == "1"
JOB_MEMORY_BYTES = int(_positive_number("KERNELPROOF_JOB_MEMORY_GIB", 32) * 2**30)
WARM_SECONDS = int(_matching("KERNELPROOF_WARM_SECONDS", "600", r"[0-9]{1,6}", "a whole number"))
LEASE_SECONDS = _positive_number("KERNELPROOF_LEASE_SECONDS", 60)
FETCH_TIMEOUT_SECONDS = _positive_number("KERNELPROOF_FETCH_TIMEOUT_SECONDS", 60)
REQUESTS_PER_MINUTE = int(
    _matching("KERNELPROOF_REQUESTS_PER_MINUTE", "1200", r"[0-9]+", "a whole number")
)
PREPARED_READS = _matching("KERNELPROOF_PREPARED_READS", "1", "0", "0 or 1") == "1"
PRIVATE = _matching("KERNELPROOF_PRIVATE", "0", "1", "0 or 1") == "1"
LOG_FORMAT = _matching("KERNELPROOF_LOG_FORMAT", "plain", "json", "plain or json")
PUBLIC_URL = (
    _matching(
        "KERNELPROOF_PUBLIC_URL", "", r"https://[A-Za-z0-9.-]+(:[0-9]+)?/?", "like https://HOST"
    )
    .rstrip("/")
    .lower()
)

DEBUG = False
SECRET_KEY = os.environ.get("KERNELPROOF_SECRET_KEY") or lazy(read_or_create_secret, str)(
    HOME / "secret-key"
)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
ALLOWED_HOSTS += os.environ.get("KERNELPROOF_ALLOWED_HOSTS", "").replace(",", " ").split()

INSTALLED_APPS = [
    "kernelproof",
    "pages",
    "api",
    "mirror",
    "evidence",
    "catalog",
    "jobs",
    # The URLs load the admin's modules, which import most of the project. A command need not.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "kernelproof.http.monitoring.monitor",
    "django.middleware.security.SecurityMiddleware",
    "kernelproof.http.rate_limit.RateLimit",
    "kernelproof.http.middleware.content_security_policy",
    "kernelproof.http.writes.write_limits",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    # Before the cache and every view, so that a private installation is closed by default.
    "kernelproof.http.privacy.admit_readers",
    "kernelproof.http.answer_cache.answer_cache",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "kernelproof.http.middleware.cross_origin_reads",
    "kernelproof.http.middleware.CompressText",
    "kernelproof.http.middleware.revalidation",
    "kernelproof.http.middleware.body_limit",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(str(urlsplit(PUBLIC_URL).hostname))
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    CSRF_COOKIE_SECURE = SESSION_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    MIDDLEWARE.append("django.middleware.clickjacking.XFrameOptionsMiddleware")
AUTH_USER_MODEL = "api.Account"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL, LOGIN_REDIRECT_URL, LOGOUT_REDIRECT_URL = "login", "submit", "home"
CSRF_FAILURE_VIEW = "pages.views.accounts.forged"
# A new token's secret is a message, and must not travel in a cookie.
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
# Above a submission's own limit, which has the clearer message.
DATA_UPLOAD_MAX_NUMBER_FILES = 1000
# A model's config may fill a whole request, which the middleware `body_limit` bounds.
DATA_UPLOAD_MAX_MEMORY_SIZE = None
ROOT_URLCONF = "kernelproof.urls"
APPEND_SLASH = False
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "OPTIONS": {
            "builtins": [f"pages.templatetags.{name}" for name in ("charts", "display", "links")],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "pages.rendering.about_reader",
            ],
        },
        "APP_DIRS": True,
        "DIRS": [BASE_DIR / "templates"],
    }
]
CACHES = {
    "default": {"BACKEND": "django.core.cache.backends.dummy.DummyCache"},
    "highlighted": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "TIMEOUT": None},
    "archive-digests": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "LOCATION": "archive-digests",
        "TIMEOUT": None,
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
}
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

DATABASES: dict[str, Any]
if os.environ.get("DATABASE_URL"):
    try:
        DATABASES = {"default": dj_database_url.config(conn_health_checks=True)}
    except ValueError as error:
        raise ImproperlyConfigured(f"DATABASE_URL cannot be read: {error}") from None
    if DATABASES["default"]["ENGINE"].endswith("postgresql"):
        DATABASES["default"]["OPTIONS"] = {
            "connect_timeout": 5,
            # A machine that vanishes is noticed within a minute, and not in two hours.
            "keepalives_idle": 20,
            "keepalives_interval": 5,
            "tcp_user_timeout": 40_000,
            **DATABASES["default"].get("OPTIONS", {}),
            # The pool's pauses double, so a long search for the server would outlast its return.
            "pool": {"min_size": 1, "max_size": 24, "timeout": 4, "reconnect_timeout": 3},
        }
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": HOME / "catalog.sqlite3",
            "CONN_MAX_AGE": None,
            # Readers never wait for an import, and writers queue instead of failing half-way.
            # A request waits for much less than a command does: see `kernelproof.http.writes`.
            "OPTIONS": {
                "init_command": "PRAGMA journal_mode=WAL",
                "transaction_mode": "IMMEDIATE",
                "timeout": 120,
                "factory": _connect_in_home,
            },
        }
    }

BROKER_DIR = HOME / "broker"
BROKER_URL = os.environ.get("CELERY_BROKER_URL") or None

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    # Bodies are read by `api.http.bodies`, within its limits.
    "DEFAULT_PARSER_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "api.http.rendering.AlwaysJson",
    "EXCEPTION_HANDLER": "api.http.errors.exception_handler",
    "UNAUTHENTICATED_USER": None,
    "DEFAULT_SCHEMA_CLASS": "api.http.openapi.RouteSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Kernelproof",
    "DESCRIPTION": "GPU kernels, their source and their evidence. Answers gain keys over time.",
    "VERSION": "v1",
    "OAS_VERSION": "3.1.0",
    "ENFORCE_NON_BLANK_FIELDS": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "ENUM_NAME_OVERRIDES": {"ModeEnum": "runner.spec.MODES"},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(message)s"},
        "json": {"()": "kernelproof.logs.JsonFormatter"},
    },
    "filters": {"threads": {"()": "kernelproof.logs.ThreadAdviceFilter"}},
    "handlers": {
        "stderr": {
            "filters": ["threads"],
            "class": "logging.StreamHandler",
            "formatter": LOG_FORMAT,
            "stream": "ext://sys.stderr",
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "kernelproof": {"level": "INFO"},
        "psycopg.pool": {"level": "ERROR"},
        "django": {"level": "ERROR", "handlers": []},
        # `handler500` logs the same, with the request's id.
        "django.request": {"level": "CRITICAL"},
    },
}
