import re
from datetime import timedelta
from ipaddress import ip_network

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from scheduling.models import ApiToken, Grant

CLUSTERS = "/api/v1/clusters/"
PASSWORD = "correct horse battery"


def bearing(token):
    return Client(headers={"Authorization": f"Bearer {token}"})


def new_token(client):
    return re.search(r"sv_[\w-]{43}", client.post("/account/", {"name": "script", "days": 1}).text)[0]


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(client_as):
    owner = client_as("viewer", "viewer")
    token = new_token(owner)
    row = ApiToken.objects.get(name="script")
    assert bearing(token).get(CLUSTERS).status_code == 200
    assert token[3:] not in str(list(ApiToken.objects.values())) + owner.get("/account/").text

    assert client_as("other", "viewer").post(f"/account/tokens/{row.id}/revoke/").status_code == 404
    owner.post(f"/account/tokens/{row.id}/revoke/")

    assert bearing(token).get(CLUSTERS).status_code == 401


def test_sending_the_token_form_again_makes_no_second_token(client_as):
    owner = client_as("viewer", "viewer")
    new_token(owner)

    again = owner.post("/account/", {"name": "script", "days": 1})

    assert "You already have a token named script" in again.text
    assert ApiToken.objects.filter(name="script").count() == 1


def test_the_account_page_shows_how_a_token_ends_and_when_it_was_used(client_as):
    owner = client_as("viewer", "viewer")
    token = new_token(owner)

    def cells():
        return re.findall(r"<td>(.*?)</td>", owner.get("/account/").text.partition(">script</td>")[2])[:3]

    assert cells()[::2] == [f"<code>…{token[-4:]}</code>", "–"]
    bearing(token).get(CLUSTERS)
    assert "<time" in cells()[2]


@pytest.mark.parametrize(
    ("mode", "age", "own_role", "status"),
    [
        ("proxy", timedelta(days=7, minutes=-10), None, 200),
        ("proxy", timedelta(days=7), None, 403),
        ("oidc", timedelta(days=7), None, 403),
        ("oidc", timedelta(days=700), "viewer", 200),
        ("password", timedelta(days=700), None, 200),
    ],
)
def test_a_token_has_reported_groups_for_a_week_after_the_last_login(client_as, settings, mode, age, own_role, status):
    script, settings.AUTH = client_as("member", own_role), mode
    Grant.objects.create(holder="group", name="staff", role="viewer")
    User.objects.get().groups.create(name="staff")

    User.objects.update(last_login=timezone.now() - age)

    assert script.get(CLUSTERS).status_code == status


def test_a_visit_through_the_proxy_renews_a_tokens_groups(client_as, settings):
    script, settings.AUTH, settings.TRUSTED_PROXIES = client_as("member"), "proxy", [ip_network("127.0.0.1")]
    Grant.objects.create(holder="group", name="staff", role="viewer")

    client_as().get("/account/", headers={"X-Forwarded-User": "member", "X-Forwarded-Groups": "staff"})

    assert script.get(CLUSTERS).status_code == 200


def test_a_token_expires(client_as):
    token = new_token(client_as("viewer", "viewer"))

    ApiToken.objects.filter(name="script").update(expires_at=timezone.now() - timedelta(seconds=1))

    assert bearing(token).get(CLUSTERS).status_code == 401


def test_an_admin_adds_a_user_who_gets_the_role_of_their_group(client_as):
    admin, browser = client_as("admin", "admin"), client_as()
    admin.post("/people/", {"holder": "group", "name": "shop-team", "role": "viewer", "namespaces": "shop, web"})
    admin.post("/people/new/", {"name": "member", "password": PASSWORD, "groups": "shop-team", "enabled": "on"})

    browser.post("/login/", {"username": "member", "password": PASSWORD})

    assert "Viewer of shop, web" in browser.get("/account/").text


def test_a_disabled_user_loses_their_tokens_use(client_as):
    viewer = client_as("viewer", "viewer")

    client_as("admin", "admin").post(f"/people/{User.objects.get(username='viewer').id}/", {})

    assert viewer.get(CLUSTERS).status_code == 401


def test_a_weak_password_makes_no_user(client_as):
    response = client_as("admin", "admin").post("/people/new/", {"name": "member", "password": "short"})

    assert (response.status_code, User.objects.filter(username="member").exists()) == (400, False)
    assert "too short" in response.text


def test_only_a_viewer_can_be_limited(client_as):
    grant = {"holder": "user", "name": "member", "role": "operator", "namespaces": "shop"}

    assert "Only a viewer can be limited" in client_as("admin", "admin").post("/people/", grant).text


def test_an_admin_cannot_lock_themselves_out(client_as):
    admin = client_as("admin", "admin")

    admin.post("/people/", {"holder": "user", "name": "admin", "role": "viewer"})
    admin.post(f"/people/roles/{Grant.objects.get().id}/delete/")
    admin.post(f"/people/{User.objects.get().id}/", {})

    assert admin.get("/people/").status_code == 200
