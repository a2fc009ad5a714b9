from typing import Any

from django.apps import AppConfig
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created


class ProjectConfig(AppConfig):
    name = "schedviz"

    def ready(self) -> None:
        # Not in the package's __init__, as is usual: the commands that need no server must not pay for Celery.
        from schedviz.celery import app

        app.set_default()
        connection_created.connect(_notice_dead_clients)


def _notice_dead_clients(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """Sets TCP keepalives. PostgreSQL would keep the locks of a worker whose machine died for two hours."""
    if connection.vendor == "postgresql":
        connection.connection.execute(
            "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
        )
