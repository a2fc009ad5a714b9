"""How every command that uses the database starts. Django is imported late, so that `--help` stays quick."""

import argparse
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from scheduling.kube.errors import InputError
from scheduling.kube.gc_pause import collector_paused

SUPERVISED = "SCHEDVIZ_SUPERVISED"
_MIGRATION_LOCK = 0x5C4ED


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    help_text = "where the embedded database lives (default: $SCHEDVIZ_DATA_DIR, or ~/.local/share/schedviz)"
    parser.add_argument("--data-dir", metavar="DIR", help=help_text)


def load_django(args: argparse.Namespace) -> None:
    """Sets Django up. Flags become variables first, so that the settings and every child process agree."""
    for flag in ("data_dir", "host"):
        if value := getattr(args, flag, None):
            os.environ[f"SCHEDVIZ_{flag.upper()}"] = value
    os.environ["DJANGO_SETTINGS_MODULE"] = "schedviz.settings"
    os.umask(0o077)  # what is stored shows every tenant's workloads
    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=_exit_with_parent, daemon=True).start()

    import django

    django.setup()


def open_database(args: argparse.Namespace) -> None:
    """Loads Django, and makes sure that the database is there and has this release's tables."""
    load_django(args)
    with database_errors():
        if _unapplied_migrations():
            raise InputError("the database is empty or from an older release. Run `schedviz migrate` first.")


def migrate() -> int:
    """Applies the missing migrations and counts them. Several processes may call it at once."""
    from django.core.management import call_command

    with database_errors(), _migration_lock(), collector_paused():
        if count := _unapplied_migrations():
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        return count


@contextmanager
def database_errors() -> Iterator[None]:
    from django.db import DatabaseError, connection

    try:
        yield
    except DatabaseError as error:
        raise InputError(f"cannot use the database {connection.settings_dict['NAME']}: {error}".strip()) from None


def _unapplied_migrations() -> int:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    known = executor.loader.disk_migrations
    replaced = {key for migration in known.values() for key in migration.replaces}
    if any(key[0] == "scheduling" and key not in {*known, *replaced} for key in executor.loader.applied_migrations):
        raise InputError("the database was written by a newer release of schedviz. Upgrade this one.")
    return len(executor.migration_plan(executor.loader.graph.leaf_nodes()))


@contextmanager
def _migration_lock() -> Iterator[None]:
    from django.db import connection
    from filelock import FileLock

    if connection.vendor == "sqlite":
        with FileLock(f"{connection.settings_dict['NAME']}.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
    try:
        yield
    finally:
        connection.close()  # frees the lock


def _exit_with_parent() -> None:
    """Exits when standard input closes, which it does however the supervisor dies."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)
