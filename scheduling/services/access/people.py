"""Users, their groups, and grants."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from scheduling.kube.errors import InputError
from scheduling.models import Grant
from scheduling.services.access import lockouts
from scheduling.services.access.activity import stamp
from scheduling.services.access.roles import Level, access_of

LONGEST_NAME = 150


def is_name(text: str) -> bool:
    return 0 < len(text) <= LONGEST_NAME and text.isprintable()


def user_named(name: str) -> User:
    """Returns the user of that name, making one without a password if there is none."""
    if not is_name(name):
        raise InputError(f"a user's name has 1 to {LONGEST_NAME} printable characters")
    user = User.objects.filter(username=name).first()
    return user or User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]


def admit(name: str, groups: Iterable[str]) -> User | None:
    """Records the user and groups that a provider or a proxy reports. Returns None if the user is disabled here."""
    user = user_named(name) if is_name(name) else None
    if user is None or not user.is_active:
        return None
    set_groups(user, groups)
    stamp(user, "last_login")
    return user


def set_groups(user: User, names: Iterable[str]) -> None:
    wanted = set(filter(is_name, names))
    if wanted != set(user.groups.values_list("name", flat=True)):  # a proxy repeats them with every request
        with transaction.atomic():
            user.groups.set([Group.objects.get_or_create(name=name)[0] for name in sorted(wanted)])


def set_password(user: User, password: str) -> None:
    """Checks and sets the password, which ends the user's sessions and lifts any lockout."""
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise InputError(" ".join(error.messages)) from None
    user.set_password(password)
    user.save(update_fields=["password"])
    lockouts.lift(user.username)


def grant(holder: str, name: str, role: str, namespaces: Sequence[str] = ()) -> None:
    if not is_name(name):
        raise InputError(f"a {holder}'s name has 1 to {LONGEST_NAME} printable characters")
    if namespaces and role != Grant.Role.VIEWER:
        raise InputError("Only a viewer can be limited to namespaces.")
    Grant.objects.update_or_create(holder=holder, name=name, defaults={"role": role, "namespaces": list(namespaces)})


def delete(user: User, actor: User) -> None:
    """Deletes the user with their tokens, their own role and any lockout. Their groups keep their roles."""
    if user.id == actor.id:
        raise InputError("You cannot delete yourself. Ask another admin.")
    with staying_admin(actor):
        Grant.objects.filter(holder=Grant.Holder.USER, name=user.username).delete()
        lockouts.lift(user.username)
        user.delete()


@contextmanager
def staying_admin(actor: User) -> Iterator[None]:
    """Undoes a change by which an admin would lock themselves out, so that there is always one left."""
    with transaction.atomic():
        # Otherwise two admins could remove each other at the same time.
        list(Grant.objects.select_for_update().filter(role=Grant.Role.ADMIN).order_by("id"))
        yield
        if not User.objects.filter(id=actor.id, is_active=True).exists() or access_of(actor).level < Level.ADMIN:
            raise InputError("That would take away your own admin role. Ask another admin.")
