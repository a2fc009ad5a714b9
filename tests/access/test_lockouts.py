from datetime import timedelta
from ipaddress import ip_network

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

PASSWORD = "correct horse battery"


@pytest.fixture
def admin(client_as, settings):
    settings.AXES_ENABLED, settings.TRUSTED_PROXIES = True, [ip_network("10.0.0.0/24")]
    User.objects.create_user("member", password=PASSWORD)
    return client_as("admin", "admin")


def log_in(password, **request):
    return Client().post("/login/", {"username": "member", "password": password}, **request).status_code


def guess(times):
    for number in range(times):
        log_in("wrong", headers={"User-Agent": str(number)})


@pytest.mark.parametrize(
    ("peer", "forwarded", "counted"),
    [
        ("10.0.0.1", "192.0.2.1", "192.0.2.1"),
        ("10.0.0.1", "198.51.100.9, 192.0.2.1", "192.0.2.1"),
        ("10.0.0.1", "10.0.0.3, 192.0.2.1,10.0.0.2", "192.0.2.1"),
        ("10.0.0.1", "192.0.2.1:50123", "192.0.2.1"),
        ("10.0.0.1", "[2001:DB8::1]:443", "2001:db8::1"),
        ("10.0.0.1", "192.0.2.1, ::ffff:10.0.0.2", "192.0.2.1"),
        ("10.0.0.1", "fe80::1%eth0", "fe80::1"),
        ("10.0.0.1", "192.0.2.1, unknown", "10.0.0.1"),
        ("10.0.0.1", "", "10.0.0.1"),
        ("10.0.1.1", "192.0.2.1", "10.0.1.1"),
    ],
)
def test_a_wrong_password_counts_against_the_nearest_untrusted_address(admin, peer, forwarded, counted):
    log_in("wrong", REMOTE_ADDR=peer, headers={"X-Forwarded-For": forwarded})

    assert AccessAttempt.objects.get().ip_address == counted


def test_people_shows_a_lockout_for_as_long_as_it_lasts(admin):
    guess(4)
    assert "Locked out" not in admin.get("/people/").text

    guess(1)
    assert "Locked out" in admin.get("/people/").text
    assert "Locked out from 127.0.0.1." in admin.get(f"/people/{User.objects.get(username='member').id}/").text

    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=15))
    assert "Locked out" not in admin.get("/people/").text


@pytest.mark.parametrize(("change", "status"), [({"password": PASSWORD}, 302), ({"unlock": "on"}, 302), ({}, 429)])
def test_an_admin_lifts_a_lockout_or_sets_a_password_which_does(admin, change, status):
    guess(5)
    assert log_in(PASSWORD) == 429

    admin.post(f"/people/{User.objects.get(username='member').id}/", {"enabled": "on", **change})

    assert log_in(PASSWORD) == status
