"""Logging in and out, and one's own password and API tokens."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from scheduling.kube.errors import InputError
from scheduling.services.access import tokens
from scheduling.services.access.routes import access_in
from scheduling.views.frame import page


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it.")
    days = forms.IntegerField(
        label="Days until it expires",
        required=False,
        initial=90,
        min_value=1,
        max_value=3650,
        help_text="Empty for never.",
    )


def login(request: HttpRequest) -> Any:
    if settings.AUTH == "password":
        return LoginView.as_view(template_name="access/login.html")(request)
    if settings.AUTH == "oidc":
        return render(request, "access/login.html", {"provider": True, "next": request.GET.get("next", "")})
    return redirect("home")


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def account(request: HttpRequest) -> HttpResponse:
    user, form, token = user_in(request), TokenForm(request.POST if request.method == "POST" else None), None
    if form.is_valid():
        try:
            token, form = tokens.issue(user, **form.cleaned_data), TokenForm()
        except InputError as error:
            form.add_error("name", str(error))
    own = user.api_tokens.annotate(has_expired=Q(expires_at__lte=timezone.now())).order_by("-id")
    values = {"token": token, "tokens": own, "groups_days": settings.TOKEN_GROUPS_DAYS}
    return _own_page(request, "access/account.html", form, values)


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(user_in(request).api_tokens, id=token_id)
    token.delete()
    messages.success(request, f"The token {token.name} was revoked.")
    return redirect("account")


@require_http_methods(["GET", "HEAD", "POST"])
def password(request: HttpRequest) -> HttpResponse:
    if settings.AUTH != "password":
        raise Http404("This server has no passwords.")
    form = PasswordChangeForm(user_in(request), request.POST if request.method == "POST" else None)
    form.fields["new_password1"].help_text = f"At least {settings.SHORTEST_PASSWORD} characters."
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password was changed.")
        return redirect("account")
    return _own_page(request, "access/password.html", form, {})


def user_in(request: HttpRequest) -> User:
    if not isinstance(request.user, User):
        raise Http404("This server needs no login, so it has no accounts.")
    return request.user


def _own_page(request: HttpRequest, template: str, form: forms.BaseForm, values: dict[str, Any]) -> HttpResponse:
    """Renders an account page. Someone without a role gets it without the navigation, which names clusters."""
    status, values = 400 if form.errors else 200, {**values, "form": form, "mode": settings.AUTH}
    if not access_in(request).has_role:
        return render(request, template, values, status=status)
    return page(request, template, None, "", status=status, **values)
