"""The admins' pages: who has which role, and the users."""

import re
from collections.abc import Callable

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from scheduling.kube.errors import InputError
from scheduling.models import Grant
from scheduling.services.access import lockouts, people
from scheduling.services.access.roles import access_by_user
from scheduling.services.access.unknown_names import KnownNames, groups_without_role
from scheduling.views.account import user_in
from scheduling.views.frame import page
from scheduling.views.tables import Column, table_of

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_USER_COLUMNS = (
    Column("User", "name", ("username",)),
    Column("Role"),
    Column("Groups"),
    Column("API tokens", numeric=True),
    Column("Actions", numeric=True),
)


class GrantForm(forms.Form):
    holder = forms.ChoiceField(label="To a", choices=Grant.Holder.choices)
    name = forms.CharField(max_length=people.LONGEST_NAME)
    role = forms.ChoiceField(choices=Grant.Role.choices)
    namespaces = forms.CharField(required=False, help_text="For a viewer; with commas between. Empty for all.")

    def clean_namespaces(self) -> list[str]:
        names = sorted(set(self.cleaned_data["namespaces"].replace(",", " ").split()))
        if wrong := [name for name in names if not _NAMESPACE.fullmatch(name)]:
            raise forms.ValidationError(f"{wrong[0]} is not a namespace's name.")
        return names


class UserForm(forms.Form):
    name = forms.CharField(max_length=people.LONGEST_NAME)
    password = forms.CharField(strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}))
    groups = forms.CharField(required=False, help_text="With commas between.")
    enabled = forms.BooleanField(required=False, initial=True)
    unlock = forms.BooleanField(label="Lift the lockout", required=False)
    revoke_tokens = forms.BooleanField(label="Revoke all their API tokens", required=False)

    def clean_groups(self) -> list[str]:
        return sorted({name.strip() for name in self.cleaned_data["groups"].split(",")} - {""})


@require_http_methods(["GET", "HEAD", "POST"])
def people_list(request: HttpRequest) -> HttpResponse:
    form = GrantForm(request.POST if request.method == "POST" else None)
    known, asked = KnownNames(), form.cleaned_data if form.is_valid() else None
    unknown = known.unknown_in(asked["holder"], asked["name"], asked["namespaces"]) if asked else []
    # The admin confirms these very names, so that a new typo is asked about again.
    likely_typos = " ".join(each.name for each in unknown if each.meant)
    if likely_typos and request.POST.get("as_typed") != likely_typos:
        form.add_error(None, " ".join(["The role is not given yet.", *map(str, unknown)]))
    if _saved(request, form, lambda: people.grant(**form.cleaned_data)):
        told = " ".join([f"{form.cleaned_data['name']} has the role now.", *(each.absence for each in unknown)])
        messages.add_message(request, messages.WARNING if unknown else messages.SUCCESS, told)
        return redirect("people")
    expired = Count("api_tokens", filter=Q(api_tokens__expires_at__lte=timezone.now()))
    users = User.objects.annotate(tokens=Count("api_tokens"), expired_tokens=expired).prefetch_related("groups")
    table, grants = table_of(request, users, _USER_COLUMNS, "name"), Grant.objects.order_by("holder", "name")
    return page(
        request,
        "access/people.html",
        None,
        "people",
        status=400 if form.errors else 200,
        form=form,
        likely_typos=likely_typos,
        grants=[(grant, known.unknown_in(grant.holder, grant.name, grant.namespaces)) for grant in grants],
        table=table,
        users=access_by_user(table.rows, grants).items(),
        mode=settings.AUTH,
        locked_out=lockouts.current(),
    )


@require_POST
def delete_grant(request: HttpRequest, grant_id: int) -> HttpResponse:
    try:
        with people.staying_admin(user_in(request)):
            get_object_or_404(Grant, id=grant_id).delete()
    except InputError as error:
        messages.error(request, str(error))
    return redirect("people")


@require_POST
def delete_user(request: HttpRequest, user_id: int) -> HttpResponse:
    actor, user = user_in(request), get_object_or_404(User, id=user_id)
    try:
        people.delete(user, actor)
        messages.success(request, f"{user.username} was deleted, with their role and their API tokens.")
    except InputError as error:
        messages.error(request, str(error))
    return redirect("people")


@require_http_methods(["GET", "HEAD", "POST"])
def edit_user(request: HttpRequest, user_id: int | None = None) -> HttpResponse:
    if user_id is None and settings.AUTH != "password":
        raise Http404("Users appear here when they first log in.")
    user = None if user_id is None else get_object_or_404(User, id=user_id)
    form = _form_for(request, user)
    if _saved(request, form, lambda: _save_user(user, form)):
        for group in groups_without_role(form.cleaned_data.get("groups", ())):
            messages.warning(request, str(group))
        return redirect("people")
    return page(request, "access/user.html", None, "people", status=400 if form.errors else 200, form=form, person=user)


def _form_for(request: HttpRequest, user: User | None) -> UserForm:
    form = UserForm(request.POST if request.method == "POST" else None)
    if user:
        form.initial = {"groups": ", ".join(group.name for group in user.groups.all()), "enabled": user.is_active}
        form.fields["password"].required, form.fields["password"].help_text = False, "Empty to keep it."
    unused = ["name" if user else "revoke_tokens", *(() if settings.AUTH == "password" else ("password", "groups"))]
    if addresses := user and lockouts.current().get(user.username):
        form.fields["unlock"].help_text = f"Locked out from {', '.join(addresses)}. A new password lifts it too."
    else:
        unused.append("unlock")
    for name in unused:
        del form.fields[name]
    return form


def _save_user(user: User | None, form: UserForm) -> None:
    asked = form.cleaned_data
    if user is None and User.objects.filter(username=asked["name"]).exists():
        raise InputError(f"There is already a user named {asked['name']}.")
    user = user or people.user_named(asked["name"])
    User.objects.filter(id=user.id).update(is_active=asked["enabled"])
    if asked.get("password"):
        people.set_password(user, asked["password"])
    if "groups" in asked:
        people.set_groups(user, asked["groups"])
    if asked.get("unlock"):
        lockouts.lift(user.username)
    if asked.get("revoke_tokens"):
        user.api_tokens.all().delete()


def _saved(request: HttpRequest, form: forms.Form, save: Callable[[], None]) -> bool:
    """Saves a valid form and returns True, or leaves the reason in the form's errors."""
    actor = user_in(request)
    if not form.is_valid():
        return False
    try:
        with people.staying_admin(actor):
            save()
    except InputError as error:
        form.add_error(None, str(error))
    return not form.errors
