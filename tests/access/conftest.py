import pytest
from django.test import Client

from scheduling.services.access import people, tokens


@pytest.fixture
def client_as(db, settings):
    """A client with a token for a new user of that role. With no arguments, one that is not logged in."""
    settings.LOGIN_REQUIRED, settings.AUTH = True, "password"

    def make(name=None, role=None, namespaces=()):
        if name is None:
            return Client()
        if role:
            people.grant("user", name, role, namespaces)
        user = people.user_named(name)
        return Client(headers={"Authorization": f"Bearer {tokens.issue(user, tokens.unused_name(user, 'test'))}"})

    return make
