"""A Django project in one file, set up for production. Mail to its admins goes to files in $MAIL."""

import json
import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

settings.configure(
    SECRET_KEY=os.environ["SECRET"],
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["hooks.example.com"],
    SECURE_SSL_REDIRECT=True,
    SECURE_PROXY_SSL_HEADER=("HTTP_X_FORWARDED_PROTO", "https"),
    MIDDLEWARE=["django.middleware.security.SecurityMiddleware", "django.middleware.common.CommonMiddleware",
                "django.middleware.csrf.CsrfViewMiddleware"],
    ADMINS=[("Admin", "admin@example.com")],
    EMAIL_BACKEND="django.core.mail.backends.filebased.EmailBackend",
    EMAIL_FILE_PATH=os.environ["MAIL"])


@csrf_exempt
@require_POST
def hook(request):
    with open(os.environ["RUNS"], "a") as runs:
        print(json.loads(request.body or "{}").get("id", ""), file=runs)
    return HttpResponse("ok")


urlpatterns = [path("hook/", hook), path("healthz", lambda request: HttpResponse("ok"))]
app = get_wsgi_application()
