"""Settings, all from the environment. docs/configuring.md describes each variable."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ

from apps.core.redis_urls import checking_certificates

django_stubs_ext.monkeypatch()

env = environ.Env()
PACKAGE = Path(__file__).parent

HOME = Path(env.str("CYTOPLATFORM_HOME", "~/.local/share/cytoplatform")).expanduser().resolve()
CACHE_ROOT = Path(env.str("CYTOPLATFORM_CACHE", str(HOME / "cache")))
CACHE_MAX_BYTES = int(env.float("CYTOPLATFORM_CACHE_GB", 20) * 1e9)
MEDIA_ROOT = HOME / "files"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

SECRET_KEY = env.str("SECRET_KEY", "")
DEBUG = False
SITE_URL = env.str("CYTOPLATFORM_URL", "").rstrip("/")  # set in production, and only there
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", default=[]) or (
    [urlsplit(SITE_URL).hostname or ""] if SITE_URL else ["localhost", "127.0.0.1", "[::1]"]
)
TIME_ZONE = env.str("TIME_ZONE", "UTC")
USE_I18N = False
FORMAT_MODULE_PATH = "cytoplatform.formats"

DATABASES = {
    "default": env.db("DATABASE_URL", "postgres:///cytoplatform") | {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
REDIS_URL = checking_certificates(env.str("REDIS_URL", ""))

INSTALLED_APPS = [
    "apps.core",
    "apps.projects",
    "apps.audit",
    "apps.files",
    "apps.jobs",
    "apps.catalog",
    "apps.cohorts",
    "apps.imports",
    "apps.analyses",
    "apps.flow",
    "apps.populations",
    "apps.expression",
    "apps.diagnosis",
    "apps.cases",
    "cytoplatform.operations",
    "unfold.apps.BasicAppConfig",
    "unfold.contrib.filters",
    "cytoplatform.apps.WorkbenchConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "cytoplatform.operations.middleware.observe",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "cytoplatform.guards.guard",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "apps.audit.middleware.audit_requests",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "cytoplatform.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [PACKAGE / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "libraries": {"manual": "cytoplatform.template_tags"},
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # serves from the installed packages, so there is nothing to collect

AUTH_USER_MODEL = "projects.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
SESSION_COOKIE_AGE = env.int("CYTOPLATFORM_IDLE_MINUTES", 30) * 60
SESSION_SAVE_EVERY_REQUEST = True  # makes that age an idle timeout
REQUESTS_PER_MINUTE = env.int("CYTOPLATFORM_REQUESTS_PER_MINUTE", 3000)

# Locked by account and not by address: a whole hospital may share one, and a guesser can change theirs.
AXES_LOCKOUT_PARAMETERS = ["username"]
SILENCED_SYSTEM_CHECKS = ["axes.W006"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_CALLABLE = "cytoplatform.guards.locked_out"
AXES_ENABLE_ADMIN = False
AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False

OIDC_ISSUER = env.str("OIDC_ISSUER", "")
OIDC_CLIENT_ID = env.str("OIDC_CLIENT_ID", "")
OIDC_CLIENT_SECRET = env.str("OIDC_CLIENT_SECRET", "")
OIDC_NAME = env.str("OIDC_NAME", "your institution")

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "apps.projects.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["apps.projects.authentication.IsAuthenticatedWithinScope"],
    "DEFAULT_THROTTLE_CLASSES": ["apps.projects.throttling.UserThrottle"],
    "DEFAULT_FILTER_BACKENDS": [
        "apps.core.filters.FilterBackend",
        "apps.core.filters.Search",
        "apps.core.filters.Ordering",
    ],
    "DEFAULT_PAGINATION_CLASS": "apps.core.filters.Pagination",
    # Without the form parser, JSON that is sent with curl's default content type is refused rather than read as empty.
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser", "rest_framework.parsers.MultiPartParser"],
    "DEFAULT_RENDERER_CLASSES": ["apps.core.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "apps.core.renderers.Negotiation",
    "DEFAULT_SCHEMA_CLASS": "apps.core.schema.Schema",
    "EXCEPTION_HANDLER": "apps.core.errors.handle_api_error",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Cytoplatform API",
    "DESCRIPTION": (
        "Send the header `Authorization: Token SECRET`; the admin makes tokens under **API tokens**. "
        "Data arrives through **imports** (create, add files, preview, commit). Every analysis is one of the **jobs**: "
        "post its `kind`, `cohort` and `params`, then ask for it with `?wait=60` until it has `finished`."
    ),
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",  # whose schemas are JSON Schema, as those of the results are
    "COMPONENT_SPLIT_REQUEST": True,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Choices stay inline, where two fields named `kind` cannot collide.
    "POSTPROCESSING_HOOKS": ["drf_spectacular.hooks.postprocess_schema_enum_id_removal"],
}

IMPORT_MAX_FILES = env.int("CYTOPLATFORM_IMPORT_MAX_FILES", 100_000)
IMPORT_MAX_BYTES = int(env.float("CYTOPLATFORM_IMPORT_MAX_GB", 200) * 1e9)

JOB_LEASE = timedelta(seconds=env.float("CYTOPLATFORM_LEASE_SECONDS", 20))
SWEEP_INTERVAL = JOB_LEASE / 4  # how often to look for lapsed leases, and for withdrawals on other hosts
JOBS_PER_USER = env.int("CYTOPLATFORM_JOBS_PER_USER", 50)
JOB_QUEUES = ["short", "long"]
EMBEDDED_WORKERS = env.bool("CYTOPLATFORM_EMBEDDED_WORKERS", True)
PARTS_PER_METHOD = max(env.int("CYTOPLATFORM_PARTS_PER_METHOD", 2), 1)  # over how many workers one method can spread
JOB_PUBLISHER = "cytoplatform.celery.app"

CELERY_BROKER_URL = REDIS_URL
# A request never waits for Redis: what it fails to publish, recovery publishes later.
CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, "socket_connect_timeout": 3, "socket_timeout": 10}
CELERY_TASK_DEFAULT_QUEUE = "short"
CELERY_TASK_IGNORE_RESULT = True
# Together these keep a busy worker from holding a part that an idle one could run.
CELERY_TASK_ACKS_LATE = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_DB_REUSE_MAX = 1000  # or every part pays for a new database connection
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SCHEDULE = {
    "advance cases": {"task": "cases.advance", "schedule": timedelta(seconds=5), "options": {"expires": 5}},
    "sweep files": {"task": "files.sweep", "schedule": JOB_LEASE, "options": {"expires": JOB_LEASE.total_seconds()}},
    "discard stale imports": {"task": "imports.discard_stale", "schedule": timedelta(hours=1)},
    "forget sent forms": {
        "task": "logins.forget_submissions",
        "schedule": timedelta(minutes=1),
        "options": {"expires": 60},
    },
    "forget ended logins": {"task": "logins.forget_ended", "schedule": timedelta(days=1)},
}

S3_BUCKET = env.str("CYTOPLATFORM_S3_BUCKET", "")
if S3_BUCKET:
    STORAGES = {
        "default": {"BACKEND": "cytoplatform.operations.storage.BucketStorage", "OPTIONS": {"bucket_name": S3_BUCKET}},
        "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    }

if SITE_URL:
    CSRF_TRUSTED_ORIGINS = [SITE_URL]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

METRICS_TOKEN = env.str("CYTOPLATFORM_METRICS_TOKEN", "")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "cytoplatform.operations.logs.JSONFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {
        "handlers": ["stderr"],
        "level": env.str("CYTOPLATFORM_LOG_LEVEL", "INFO" if SITE_URL else "WARNING").upper(),
    },
    "loggers": {
        "django": {"level": "ERROR"},  # its warnings quote the addresses that people asked for
        "axes": {"level": "ERROR"},  # and these what they typed as a name, which is often a password
        "celery": {"level": "WARNING"},
        "matplotlib": {"level": "ERROR"},
        **{library: {"level": "WARNING"} for library in ("boto3", "botocore", "numba", "s3transfer", "urllib3")},
    },
}

UNFOLD = {
    "SITE_TITLE": "Cytoplatform",
    "SITE_HEADER": "Cytoplatform",
    "SITE_SUBHEADER": "For research use",
    "SITE_SYMBOL": "scatter_plot",
    "SITE_URL": None,
    "SHOW_HISTORY": False,  # it reads Django's own log, which the audit trail replaces
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": STATIC_URL + "core/icon.svg"}],
    "STYLES": [STATIC_URL + "core/workbench.css", STATIC_URL + "cohorts/cohorts.css"],
    "SCRIPTS": [STATIC_URL + "core/workbench.js"],
    "DASHBOARD_CALLBACK": "cytoplatform.home_page.context",
    "LOGIN": {"form": "cytoplatform.site.LoginForm"},
    "SIDEBAR": {"navigation": "cytoplatform.navigation.sidebar"},
    "COLORS": {
        "primary": {
            "50": "#f0f8fd", "100": "#ddeefa", "200": "#bcdef4", "300": "#8ac6eb", "400": "#56b4e9",
            "500": "#1a8ccc", "600": "#0072b2", "700": "#005c91", "800": "#064d77", "900": "#0b4163", "950": "#072942",
        }
    },
}  # fmt: skip
