"""Make a user or a group an admin. With password login, also set the password and lift any lockout."""

import argparse
import getpass
import sys

from scheduling.kube.errors import InputError
from schedviz import startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", default="admin", help="default: admin")
    parser.add_argument("--group", action="store_true", help="NAME is a group")
    parser.add_argument("--token", action="store_true", help="also print a new API token for the user")
    parser.epilog = "The password is asked for, or read from standard input when that is not a terminal."
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    if args.group and args.token:
        raise InputError("a token belongs to a user, so --token cannot go with --group")
    startup.load_django(args)
    startup.migrate()

    from django.conf import settings
    from django.db import transaction

    from scheduling.services.access import people, tokens

    password = None if args.group or settings.AUTH in ("oidc", "proxy") else _read_password()
    with startup.database_errors(), transaction.atomic():
        people.grant("group" if args.group else "user", args.name, "admin")
        if not args.group:
            user = people.user_named(args.name)
            user.is_active = True
            user.save()
        if password is not None:
            people.set_password(user, password)
        token = tokens.issue(user, tokens.unused_name(user, "create-admin")) if args.token else None
    print(f"{'The group ' * args.group}{args.name} is an admin.", file=sys.stderr)
    if token:
        print(token)
    return 0


def _read_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        password = getpass.getpass()
        if password == getpass.getpass("Again: "):
            return password
    except EOFError:
        raise InputError("no password was given") from None
    raise InputError("the two passwords differ")
