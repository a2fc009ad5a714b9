from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "schedviz"

    def ready(self) -> None:
        # Not in the package's __init__, as is usual: the commands that need no server must not pay for Celery.
        from schedviz.celery import app

        app.set_default()
