"""A form that is sent twice, as by a double click, acts once."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect

from apps.core import locks
from apps.core.serializers import CSRF_FIELD
from apps.projects.models import Submission

REMEMBERED = timedelta(seconds=10)


def only_once(request: HttpRequest, act: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """A repeat leads to where the first one led. Only repeats match: each showing of a form has its own CSRF text."""
    if CSRF_FIELD not in request.POST:
        return act()
    uploads = [(file.name, file.size) for _, files in request.FILES.lists() for file in files]
    sent = repr([request.user.pk, request.get_full_path(), list(request.POST.lists()), uploads])
    digest = hashlib.sha256(sent.encode()).hexdigest()
    with locks.held(digest):
        if first := Submission.objects.filter(digest=digest, time__gt=Now() - REMEMBERED).first():
            return HttpResponseRedirect(first.location)
        response = act()
        if isinstance(response, HttpResponseRedirect):  # any other answer shows the form again, or changes nothing
            Submission.objects.create(digest=digest, location=response.url)
        return response


def forget_old_submissions() -> None:
    """Where a form led may hold a patient's id, as a search does, so none is kept for long."""
    Submission.objects.filter(time__lt=Now() - REMEMBERED).delete()
