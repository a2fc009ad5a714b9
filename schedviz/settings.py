"""Django settings, from SCHEDVIZ_* environment variables. docs/deployment.md lists them."""

from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import django_stubs_ext

from schedviz import environment
from schedviz.access import options

django_stubs_ext.monkeypatch()  # lets annotations subscript Django's generic classes

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

DATA_DIR = environment.data_dir()
SECRET_KEY = environment.secret_key(DATA_DIR)
DEBUG = False

# Who can reach the server

HOST = environment.text("HOST", "127.0.0.1")
_PUBLIC = environment.public_url()
_EXPOSED = not all(environment.is_loopback(host) for host in (HOST, _PUBLIC.hostname) if host)
AUTH = environment.choice("AUTH", ("password", "oidc", "proxy")) or ("password" if _EXPOSED else "")
LOGIN_REQUIRED = bool(AUTH)

_NAMES = [host for host in (HOST, _PUBLIC.hostname) if host]
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *(f"[{host}]" if ":" in host else host for host in _NAMES)]
ALLOWED_HOSTS += environment.items("ALLOWED_HOSTS") if LOGIN_REQUIRED else []
if _EXPOSED and not _PUBLIC.hostname and not environment.items("ALLOWED_HOSTS"):
    ALLOWED_HOSTS = ["*"]  # the name is unknown, and the login protects the data
CSRF_TRUSTED_ORIGINS = [f"{_PUBLIC.scheme}://{_PUBLIC.netloc}"] if _PUBLIC.netloc else []

PUBLIC_ORIGIN = CSRF_TRUSTED_ORIGINS[0] if CSRF_TRUSTED_ORIGINS else ""
BASE_PATH = f"/{_PUBLIC.path.strip('/')}".rstrip("/")
FORCE_SCRIPT_NAME = BASE_PATH or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = f"{BASE_PATH}/"
# Cookies ignore ports, so Django's default names would clash with other servers on localhost.
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "schedviz_session", "schedviz_csrf"
CSRF_FAILURE_VIEW = "scheduling.views.drafts.outdated_form"

HTTPS = _PUBLIC.scheme == "https"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = HTTPS
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = HTTPS
SECURE_HSTS_SECONDS = 30 * 24 * 3600 if HTTPS else 0
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)

# Logging in

AUTHENTICATION_BACKENDS = options.backends(AUTH)
LOGIN_URL, LOGIN_REDIRECT_URL, LOGOUT_REDIRECT_URL = "login", "home", "login"
SESSION_COOKIE_AGE = 12 * 3600  # also the longest that a provider's change of groups goes unseen
TOKEN_GROUPS_DAYS = environment.number("TOKEN_GROUPS_DAYS", 7, least=1)
SHORTEST_PASSWORD = 10
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": SHORTEST_PASSWORD},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

AXES_ENABLED = AUTH == "password"
AXES_FAILURE_LIMIT, AXES_COOLOFF_TIME = 5, timedelta(minutes=15)
# By both, so that a guesser locks out neither that user elsewhere nor others at the same address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "schedviz.access.addresses.client_address"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_VERBOSE = False
AXES_LOCKOUT_TEMPLATE = "access/locked.html"
SILENCED_SYSTEM_CHECKS = [] if AXES_ENABLED else ["axes.W003"]

OIDC_ISSUER = options.required_in_mode("OIDC_ISSUER", "oidc", AUTH)
OIDC_RP_CLIENT_ID = options.required_in_mode("OIDC_CLIENT_ID", "oidc", AUTH)
OIDC_RP_CLIENT_SECRET = options.required_in_mode("OIDC_CLIENT_SECRET", "oidc", AUTH)
OIDC_RP_SCOPES = environment.text("OIDC_SCOPES", "openid email profile")
OIDC_RP_SIGN_ALGO = environment.choice("OIDC_ALGORITHM", ("rs256", "es256"), "rs256").upper()
OIDC_USERNAME_CLAIM = environment.text("OIDC_USERNAME_CLAIM", "email")
OIDC_GROUPS_CLAIM = environment.text("OIDC_GROUPS_CLAIM", "groups")
OIDC_USE_PKCE, OIDC_TIMEOUT = True, 10

TRUSTED_PROXIES = options.trusted_proxies(AUTH)
PROXY_USER_HEADER = environment.text("PROXY_USER_HEADER", "X-Forwarded-User")
PROXY_GROUPS_HEADER = environment.text("PROXY_GROUPS_HEADER", "X-Forwarded-Groups")

# Django

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "scheduling",
    "schedviz",
]
MIDDLEWARE = [
    "schedviz.middleware.probes",
    "django.middleware.security.SecurityMiddleware",
    "schedviz.middleware.same_site_only",
    "schedviz.middleware.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "schedviz.middleware.StorageFailures",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "schedviz.access.middleware.require_role",
    "axes.middleware.AxesMiddleware",
    "scheduling.api.known_parameters.refuse_unknown",
    "scheduling.views.drafts.confirm_drafts",
    "schedviz.bodies.stop_before_view",
]
ROOT_URLCONF = "schedviz.urls"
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
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"
DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

STATIC_URL = f"{BASE_PATH}/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True  # no collectstatic step

LOGGING = environment.logging(
    environment.choice("LOG_FORMAT", ("text", "json"), "text"),
    environment.choice("LOG_LEVEL", ("debug", "info", "warning", "error"), "info"),
)

# The API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["schedviz.access.api.MiddlewareAuthentication"] if LOGIN_REQUIRED else [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_METADATA_CLASS": "scheduling.api.reading.NoMetadata",
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "scheduling.api.reading.AlwaysJson",
    "DEFAULT_PAGINATION_CLASS": "scheduling.api.paging.Paging",
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "scheduling.api.schema.Schema",
    "EXCEPTION_HANDLER": "scheduling.api.errors.respond",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "schedviz",
    "OAS_VERSION": "3.1.0",
    "DESCRIPTION": "The flight recorder for Kubernetes scheduling.",
    "VERSION": version("schedviz"),
    "DEFAULT_GENERATOR_CLASS": "scheduling.api.generator.Generator",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVERS": [{"url": BASE_PATH}] if BASE_PATH else [],
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [],  # the one that names enums fails on those of structs
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "REDOC_DIST": "SIDECAR",
}

# Runs

BROKER_URL, BROKER_TLS = environment.broker()
MAX_QUEUED_RUNS = environment.number("MAX_QUEUED_RUNS", 50, least=1)
MAX_UPLOAD_BYTES = environment.number("MAX_UPLOAD_BYTES", 4 << 30, least=1)
DATA_UPLOAD_MAX_MEMORY_SIZE = 2560 << 10  # for pasted manifests and profiles
AUDIT_HOURS = min(environment.number("AUDIT_HOURS", 24), 10**6)
RETENTION_DAYS = environment.number("RETENTION_DAYS", 14, least=0)
RETENTION_MEGABYTES = environment.number("RETENTION_MEGABYTES", 2048, least=0)
WORKER_TIMEOUT_SECONDS = environment.number("WORKER_TIMEOUT_SECONDS", 20, least=2)

# Metrics

METRICS_SERIES = environment.number("METRICS_SERIES", 500, least=1)

# The grpc expander

GRPC_EXPANDER_URL = environment.text("GRPC_EXPANDER_URL")
GRPC_EXPANDER_CERT = environment.text("GRPC_EXPANDER_CERT")

# Extenders

EXTENDER_URLS = environment.items("EXTENDER_URLS")
EXTENDER_TLS_FILES = {
    f"{part}File": path for part in ("ca", "cert", "key") if (path := environment.text(f"EXTENDER_{part.upper()}_FILE"))
}
