"""Django's settings. Whatever differs between installations comes from the environment."""

from urllib.parse import urlsplit

from persona_site.installation import environment

FOIL_HOME = environment.home()
FOIL_URL = environment.site_url()
REDIS_URL = environment.redis_url()
MAX_UPLOAD_BYTES = 2 * 2**30
# Set by `foil serve`, which keeps a job runner alive. Under another server, a request may have to
# do the job that it asked for.
HAS_JOB_RUNNER = False

DEBUG = False
SECRET_KEY = environment.secret_key(FOIL_HOME)
DATABASES = {"default": environment.database(FOIL_HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "persona_site.urls"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "persona_site",
    "persona_reports",
    "judges",
    "annotation",
    "generation",
    "axes",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "persona_site.middleware.safeguards.Safeguards",
    "persona_site.middleware.body_limits.BodyLimits",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    # Before ActOnce, which would otherwise store the key's cookie in the database.
    "persona_site.accounts.sealing.KeyCookie",
    "persona_site.middleware.once.ActOnce",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "persona_site.accounts.access.AccessRules",
    "axes.middleware.AxesMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["persona_reports.templatetags.figures"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
MESSAGE_STORAGE = "persona_site.accounts.sealing.SealedMessages"

AUTH_USER_MODEL = "foil_site.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 10},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "sign-in"
LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
# django-axes locks an account after failed sign-ins. It goes by name alone: behind a proxy, or in
# one lab, everybody has the same address.
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_FAILURE_LIMIT = 5
# In hours.
AXES_COOLOFF_TIME = 0.25
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_TEMPLATE = "site/locked.html"
# That warning asks for lockouts by address too.
SILENCED_SYSTEM_CHECKS = ["axes.W006"]

ALLOWED_HOSTS = [urlsplit(FOIL_URL).hostname, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [FOIL_URL]
CSRF_COOKIE_NAME = "foil_csrf"
CSRF_FAILURE_VIEW = "persona_site.views.accounts.stale_form"
SESSION_ENGINE = "persona_site.accounts.sessions"
SESSION_COOKIE_NAME = "foil_session"
SESSION_COOKIE_AGE = 30 * 86_400
if FOIL_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = True
    CSRF_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_REDIRECT_EXEMPT = [r"^health/$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "filters": {"no_secrets": {"()": "persona_site.installation.logs.NoSecrets"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "filters": ["no_secrets"]}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        # Their warnings are about refused requests, and name whoever tried to sign in.
        "django": {"handlers": [], "level": "ERROR"},
        "axes": {"level": "ERROR"},
        "django.server": {"handlers": ["console"], "level": "INFO", "propagate": False},
    },
}
