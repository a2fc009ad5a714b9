"""The three ways to log in, against real servers."""

import pytest
import requests
import urllib3

from tests.access.provider import CLIENT_ID, CLIENT_SECRET, Provider, new_key
from tests.support.server import run_schedviz

PASSWORD = "correct horse battery"
AS_ADMIN = {"X-Forwarded-User": "someone", "X-Forwarded-Groups": "staff, platform"}


def create_admin(server, *arguments, password=""):
    return run_schedviz("create-admin", *arguments, env=server.env, input=password + "\n")


def log_in(server, name, password):
    browser = requests.Session()
    browser.get(f"{server.url}/login/")
    form = {"username": name, "password": password, "csrfmiddlewaretoken": browser.cookies["schedviz_csrf"]}
    return browser, browser.post(f"{server.url}/login/", form)


@pytest.fixture(scope="module")
def with_passwords(start_server):
    return start_server(env={"SCHEDVIZ_AUTH": "password"})


def test_the_first_admin_takes_one_command_and_can_script_with_its_token(with_passwords):
    server = with_passwords
    assert server.get("/api/v1/clusters/").status == 401
    assert "too short" in create_admin(server, password="admin").stderr
    assert "correct username and password" in log_in(server, "admin", "admin")[1].text

    token = create_admin(server, "--token", password=PASSWORD).stdout.strip()

    browser, _ = log_in(server, "admin", PASSWORD)
    assert browser.get(f"{server.url}/people/").url.endswith("/people/")
    made = server.post("/api/v1/clusters/", json={"name": "prod"}, headers={"Authorization": f"Bearer {token}"})
    assert made.status == 201
    foreign = browser.post(
        f"{server.url}/api/v1/clusters/", json={"name": "x"}, headers={"Origin": "https://a.example"}
    )
    assert foreign.status_code == 403
    browser.post(f"{server.url}/logout/", {"csrfmiddlewaretoken": browser.cookies["schedviz_csrf"]})
    assert browser.get(f"{server.url}/api/v1/clusters/").status_code == 401


def test_five_wrong_passwords_lock_out_the_right_one(with_passwords):
    create_admin(with_passwords, "guessed", password=PASSWORD)

    statuses = [log_in(with_passwords, "guessed", guess)[1].status_code for guess in (*"abcde", PASSWORD)]

    assert statuses == [200, 200, 200, 200, 429, 429]


def test_a_proxys_headers_count_in_no_other_mode(with_passwords):
    assert with_passwords.get("/api/v1/clusters/", headers={"X-Forwarded-User": "admin"}).status == 401


def test_a_proxys_headers_count_only_from_its_address(start_server):
    server = start_server(env={"SCHEDVIZ_AUTH": "proxy", "SCHEDVIZ_TRUSTED_PROXIES": "127.0.0.2/32"})
    create_admin(server, "platform", "--group")
    proxy, url = urllib3.PoolManager(source_address=("127.0.0.2", 0)), f"{server.url}/people/"

    assert proxy.request("GET", url, headers=AS_ADMIN).status == 200
    assert server.get("/people/", headers={**AS_ADMIN, "X-Forwarded-For": "127.0.0.2"}).status == 401
    assert proxy.request("GET", url).status == 401
    assert proxy.request("GET", url, headers={"X-Forwarded-User": "someone"}).status == 403


@pytest.mark.parametrize(("mode", "setting"), [("proxy", "TRUSTED_PROXIES"), ("oidc", "OIDC_ISSUER")])
def test_a_mode_without_its_settings_does_not_start(tmp_path, mode, setting):
    done = run_schedviz("serve", "--data-dir", tmp_path, "--port", "0", env={"SCHEDVIZ_AUTH": mode}, timeout=120)

    assert (done.returncode, done.stderr) == (2, f"schedviz: SCHEDVIZ_AUTH={mode} needs SCHEDVIZ_{setting}\n")


@pytest.fixture(scope="module")
def single_sign_on(start_server):
    with Provider() as provider:
        settings = {
            "AUTH": "oidc",
            "OIDC_ISSUER": provider.url,
            "OIDC_CLIENT_ID": CLIENT_ID,
            "OIDC_CLIENT_SECRET": CLIENT_SECRET,
        }
        server = start_server(env={f"SCHEDVIZ_{name}": value for name, value in settings.items()})
        create_admin(server, "platform", "--group")

        def sign_on(key=None, **claims):
            provider.claims = {"email": "on-call@example.com", "groups": ["platform"], **claims}
            provider.signing_key = key or provider.key
            return requests.get(f"{server.url}/oidc/start/?next=/people/")

        yield sign_on
        provider.shutdown()


def test_oidc_logs_in_with_the_role_of_the_providers_groups(single_sign_on):
    as_admin, after_leaving = single_sign_on(), single_sign_on(groups=[])

    assert (as_admin.status_code, after_leaving.status_code) == (200, 403)
    assert "on-call@example.com" in as_admin.text


@pytest.mark.parametrize(
    "wrong",
    [
        {"aud": "another"},
        {"iss": "https://a.example"},
        {"exp": 1},
        {"nonce": "old"},
        {"email_verified": False},
        {"email": None},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_oidc_refuses_a_token_with_a_wrong_claim(single_sign_on, wrong):
    assert "The login did not succeed" in single_sign_on(**wrong).text


def test_oidc_refuses_a_token_that_the_provider_did_not_sign(single_sign_on):
    assert "The login did not succeed" in single_sign_on(key=new_key()).text
