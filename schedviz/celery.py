"""The Celery application. A message only wakes a worker, so none is acknowledged late, retried or given a result."""

import os
from typing import Any

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "schedviz.settings")


def _broker() -> dict[str, Any]:
    if settings.BROKER_URL:
        options = {"socket_connect_timeout": 2, "socket_timeout": 5, "max_retries": 0}
        return {
            "broker_url": settings.BROKER_URL,
            "broker_use_ssl": settings.BROKER_TLS,
            "broker_transport_options": options,
        }
    folder = str(settings.DATA_DIR / "broker")
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "schedviz.broker:Transport",
        "broker_transport_options": {
            "data_folder_in": folder,
            "data_folder_out": folder,
            "control_folder": f"{folder}/control",
            "polling_interval": 0.05,
        },
    }


app = Celery("schedviz", include=["scheduling.tasks"])
app.conf.update(
    **_broker(),
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_default_queue="schedviz",
    task_ignore_result=True,
    task_publish_retry=False,
    worker_enable_remote_control=False,
    worker_pool="solo",
    worker_prefetch_multiplier=1,
)
