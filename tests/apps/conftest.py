import itertools

import pytest


@pytest.fixture
def project(db):
    from apps.projects.models import Project

    return Project.objects.create(name="lab")


@pytest.fixture
def member(project):
    """Makes a user with a role in `project`, or in another."""
    from apps.projects.models import Membership, User

    numbers = itertools.count(1)

    def make(role="owner", of=project):
        user = User.objects.create(username=f"{role}{next(numbers)}")
        Membership.objects.create(project=of, user=user, role=role)
        return user

    return make


@pytest.fixture
def api_as(db):
    """Makes an API client that holds a real token of the user."""
    from rest_framework.test import APIClient

    from apps.projects.services import issue_token

    def make(user, **scope):
        return APIClient(headers={"Authorization": f"Token {issue_token(user=user, name='test', **scope).secret}"})

    return make


@pytest.fixture
def admin_as(db):
    """Makes a client that is logged in to the admin."""
    from django.test import Client

    def make(user):
        client = Client()
        client.force_login(user)
        return client

    return make
