"""Types for the requests that reach a page or an endpoint, where the user has logged in."""

from django.http import HttpRequest
from rest_framework.request import Request

from apps.projects.models import User


class UserRequest(HttpRequest):
    """A request to a page of the admin."""

    user: User


class ApiRequest(Request):
    """A request to an endpoint."""

    user: User
