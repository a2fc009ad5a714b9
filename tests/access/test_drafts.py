"""What the server does so that a browser can keep a form that was not sent."""

import re

import pytest
from django.conf import settings
from django.test import Client


def test_every_form_with_fields_to_fill_in_keeps_a_draft():
    forms = {
        template.name: form
        for template in settings.TEMPLATES[0]["DIRS"][0].rglob("*.html")
        for form in re.findall(r'<form[^>]* method="post".*?</form>', template.read_text(), re.S)
        if re.search(r"ui/(form|fields?)\.html|<textarea", form)
    }

    assert {name for name, form in forms.items() if "ui/draft.html" not in form} == {"login.html", "password.html"}


@pytest.mark.parametrize(
    ("referer", "back"),
    [
        ("http://testserver/replays/7/?at=3", "%2Freplays%2F7%2F%3Fat%3D3"),
        ("http://testserver//elsewhere.example/", "%2F"),
        ("", "%2F"),
    ],
)
def test_a_form_sent_after_the_login_ended_leads_back_to_its_page(client_as, referer, back):
    response = client_as().post("/attempts/1/replay/", {"draft": "abc"}, headers={"Referer": referer})

    assert (response.url, list(response.cookies)) == (f"/login/?next={back}&unsent=1", [])


def test_a_form_from_before_a_login_in_another_tab_leads_back_too(db):
    client = Client(enforce_csrf_checks=True, headers={"Referer": "http://testserver/new-profile/"})

    response = client.post("/new-profile/", {"draft": "abc", "csrfmiddlewaretoken": "a" * 64})

    assert (response.status_code, 'href="/new-profile/"' in response.text) == (403, True)
    assert "schedviz_received" not in response.cookies
