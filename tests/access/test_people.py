import re
from datetime import timedelta
from ipaddress import ip_network

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from scheduling.kube.errors import InputError
from scheduling.models import ApiToken, Grant
from scheduling.services.access import people
from tests.storage.builders import imported, node, pod
from tests.views.pages import read, rows, text_of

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


def test_a_token_expires_and_is_then_marked_everywhere(client_as):
    owner = client_as("admin", "admin")
    token = new_token(owner)
    assert "xpired" not in read(owner, "/account/") + read(owner, "/people/")

    ApiToken.objects.filter(name="script").update(expires_at=timezone.now() - timedelta(seconds=1))

    refused = bearing(token).get(CLUSTERS)
    assert (refused.status_code, "has expired" in refused.json()["detail"]) == (401, True)
    assert [row.split()[:2] == ["script", "Expired"] for row in rows(owner, "/account/")] == [True, False]
    assert rows(owner, "/people/")[-1] == "admin Admin No group 2 tokens 1 expired"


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


def give(admin, name, holder="user", namespaces="", **more):
    asked = {"holder": holder, "name": name, "role": "viewer", "namespaces": namespaces, **more}
    return text_of(admin.post("/people/", asked, follow=True).text)


def test_a_likely_typo_in_a_role_is_asked_about_and_can_be_kept(client_as):
    admin = client_as("admin", "admin")
    imported(node("a"), pod("web"))  # in the namespace shop
    people.set_groups(people.user_named("member@example.com"), ["on-call"])

    for typed, hint in (
        (("membre@example.com",), "There is no user membre@example.com yet. Did you mean member@example.com?"),
        (("member",), "There is no user member yet. Did you mean member@example.com?"),
        (("OnCall", "group"), "Nobody is in the group OnCall yet. Did you mean on-call?"),
        (("on-call", "group", "shop, shpo"), "No cluster has a namespace shpo. Did you mean shop?"),
    ):
        assert f"The role is not given yet. {hint}" in give(admin, *typed)
    assert "Did you mean shop?" in give(admin, "on-call", "group", "shopp", as_typed="shpo")
    assert Grant.objects.count() == 1

    give(admin, "on-call", "group", "shpo", as_typed="shpo")
    assert Grant.objects.get(name="on-call").namespaces == ["shpo"]
    assert "No cluster has a namespace shpo. Did you mean shop?" in rows(admin, "/people/")[0]


def test_a_role_for_what_is_yet_to_come_is_given_with_a_hint(client_as):
    told = give(client_as("admin", "admin"), "newcomer", namespaces="billing")

    assert "newcomer has the role now. There is no user newcomer yet. No cluster has a namespace billing." in told
    assert Grant.objects.get(name="newcomer").namespaces == ["billing"]


def test_a_mistyped_group_of_a_user_gets_a_hint(client_as):
    admin = client_as("admin", "admin")
    people.grant("group", "on-call", "operator")

    saved = admin.post(f"/people/{people.user_named('member').id}/", {"groups": "on-cal"}, follow=True)

    assert "The group on-cal has no role. Did you mean on-call?" in saved.text


def test_each_user_has_their_strongest_role_beside_them(client_as):
    admin = client_as("admin", "admin")
    people.grant("group", "shop-team", "viewer", ["shop"])
    people.grant("user", "member", "viewer", ["web"])
    people.set_groups(people.user_named("member"), ["shop-team"])
    people.user_named("shop-team")

    assert rows(admin, "/people/")[-3:] == [
        "admin Admin No group 1 token",
        "member Viewer of shop, web shop-team 0 tokens Delete",
        "shop-team No role No group 0 tokens Delete",
    ]


def test_a_deleted_user_loses_their_tokens_and_their_role(client_as):
    admin, member = client_as("admin", "admin"), client_as("member", "operator")
    people.grant("group", "member", "viewer")

    admin.post(f"/people/{User.objects.get(username='member').id}/delete/")

    assert member.get(CLUSTERS).status_code == 401
    assert list(ApiToken.objects.values_list("user__username", flat=True)) == ["admin"]
    assert set(Grant.objects.values_list("holder", "name")) == {("user", "admin"), ("group", "member")}


def test_nobody_deletes_themselves_or_the_last_admin(client_as):
    admin, _ = client_as("admin", "admin"), client_as("second", "admin")
    first, second = User.objects.order_by("id")

    assert "You cannot delete yourself" in admin.post(f"/people/{first.id}/delete/", follow=True).text
    admin.post(f"/people/{second.id}/delete/")
    with pytest.raises(InputError):  # a request of the other admin that was already under way
        people.delete(first, second)

    assert admin.get("/people/").status_code == 200
