"""The `oidc` auth-provider of a kubeconfig, against a provider whose refresh tokens are good only once."""

import json
import subprocess
import time
from base64 import b64encode, urlsafe_b64encode
from pathlib import Path

import pytest
import yaml

from scheduling.kube.errors import InputError
from scheduling.remote.apiserver import ApiServer
from tests.remote.stand_in import StandIn, encoded


def id_token(seconds, name="first"):
    claims = json.dumps({"exp": int(time.time()) + seconds, "sub": name}).encode()
    return f"e30.{urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class Provider(StandIn):
    def __init__(self, tls):
        super().__init__(self._answer, tls, posts=True)
        self.issued, self.rotates, self.lifetime = [], True, 3600
        self.knows = lambda asked: asked.token == b64encode(b"kube:s%2Fcret").decode()

    def _answer(self, asked):
        if asked.path == "/.well-known/openid-configuration":
            return {"token_endpoint": f"{self.url}/token"}
        if not self.knows(asked) or asked.form["refresh_token"] != f"refresh-{len(self.issued) * self.rotates}":
            return 400
        self.issued.append(id_token(self.lifetime, str(len(self.issued))))
        rotated = {"refresh_token": f"refresh-{len(self.issued)}"} if self.rotates else {}
        return {"access_token": "unused", "token_type": "Bearer", "id_token": self.issued[-1], **rotated}


@pytest.fixture
def provider(tls):
    with Provider(tls) as server:
        yield server


@pytest.fixture
def log_in(configure, provider, authority):
    def log_in(**changes):
        settings = {
            "idp-issuer-url": provider.url,
            "idp-certificate-authority-data": encoded(authority.cert_pem),
            "client-id": "kube",
            "client-secret": "s/cret",
            "id-token": id_token(-60),
            "refresh-token": "refresh-0",
        } | {name.replace("_", "-"): value for name, value in changes.items()}
        return Path(configure({"auth-provider": {"name": "oidc", "config": {k: v for k, v in settings.items() if v}}}))

    return log_in


def stored(path):
    settings = yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
    return settings["id-token"], settings["refresh-token"]


@pytest.mark.parametrize("rotates", [True, False])
@pytest.mark.parametrize("first_token", [id_token(-60), None], ids=["expired", "absent"])
def test_new_tokens_are_saved_for_the_next_command(connects, api, provider, log_in, rotates, first_token):
    provider.rotates, path = rotates, log_in(id_token=first_token)
    assert connects()
    assert connects()
    (token,) = provider.issued
    assert [asked.token for asked in api.asked] == [token, token]
    assert stored(path) == (token, "refresh-1" if rotates else "refresh-0")


def test_a_token_with_minutes_left_is_not_renewed(connects, provider, log_in):
    path = log_in(id_token=id_token(280))
    before = path.read_text()
    assert connects()
    assert (provider.asked, path.read_text()) == ([], before)


@pytest.mark.parametrize("secret", ["s/cret", None])
def test_a_provider_may_want_the_client_in_the_form(connects, provider, log_in, secret):
    provider.knows = lambda asked: (asked.form.get("client_id"), asked.form.get("client_secret")) == ("kube", secret)
    log_in(client_secret=secret)
    assert connects()


def test_no_token_goes_to_a_provider_that_is_not_trusted(connects, api, provider, log_in):
    log_in(idp_certificate_authority_data=None)
    assert (connects(), provider.asked, api.asked) == (False, [], [])


def test_a_spent_refresh_token_asks_for_a_new_login(api, log_in):
    log_in(refresh_token="hunter2")
    with pytest.raises(InputError, match=r"\Athe OIDC provider answered 400 .*; log in again\Z"):
        ApiServer()


def test_a_watcher_and_kubectl_take_turns_with_one_login(provider, log_in, kubectl):
    provider.lifetime, path = -60, log_in()
    watcher = ApiServer()
    for _ in range(2):
        subprocess.run(kubectl, check=True, stdin=subprocess.DEVNULL)
        assert watcher.version() == "v1.33.4"
    assert stored(path)[1] == "refresh-5"


def test_saving_changes_only_the_tokens_in_the_file_that_has_the_user(provider, log_in, tmp_path, monkeypatch):
    path = log_in()
    config = json.loads(path.read_text())
    users = yaml.safe_dump({"users": config.pop("users")}) + "- {name: other, user: {token: 2030-01-01T00:00:00Z}}\n"
    path.write_text(first := json.dumps(config))
    (real := tmp_path / "real").write_text(users)
    real.chmod(0o640)
    (tmp_path / "link").symlink_to(real)
    monkeypatch.setenv("KUBECONFIG", f"{path}:{tmp_path / 'link'}")

    ApiServer()

    assert (path.read_text(), stored(real), real.stat().st_mode & 0o777) == (
        first,
        (provider.issued[0], "refresh-1"),
        0o640,
    )
    assert yaml.safe_load(real.read_text())["users"][1]["user"] == {"token": "2030-01-01T00:00:00Z"}
    assert sorted(file.name for file in tmp_path.iterdir()) == ["config", "link", "real"]


def test_tokens_that_cannot_be_saved_are_kept_in_memory_with_a_warning(api, provider, log_in, monkeypatch, caplog):
    def read_only(path, mode="r", *arguments, real=Path.open, **options):  # root may write to any file
        if "+" in mode:
            raise OSError(30, "Read-only file system")
        return real(path, mode, *arguments, **options)

    provider.lifetime, path, serve = -60, log_in(), api.answer
    api.answer = lambda asked: serve(asked) if len(api.asked) > 1 else 401
    monkeypatch.setattr(Path, "open", read_only)
    assert ApiServer().version() == "v1.33.4"
    assert (len(provider.issued), stored(path)[1]) == (3, "refresh-0")
    assert "Cannot save the new OIDC refresh token" in caplog.text


def test_no_refresh_token_is_spent_while_kubectl_holds_its_lock(provider, log_in, monkeypatch):
    Path(f"{log_in()}.lock").touch()
    monkeypatch.setattr("scheduling.remote.oidc._LOCK_SECONDS", 0)
    with pytest.raises(InputError, match=r"while .*config\.lock exists"):
        ApiServer()
    assert provider.asked == []
