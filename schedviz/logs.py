"""Logging for every process: one line a record on standard error, as text or JSON."""

from typing import Any


def configuration(form: str, level: str) -> dict[str, Any]:
    libraries = "DEBUG" if level == "debug" else "ERROR" if level == "error" else "WARNING"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"format": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"},
            "json": {
                "()": "pythonjsonlogger.json.JsonFormatter",
                "fmt": "%(levelname)s %(name)s %(process)d %(message)s",
                "rename_fields": {"levelname": "level", "name": "logger"},
                "timestamp": "time",
            },
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": form}},
        "root": {"handlers": ["stderr"], "level": libraries},
        "loggers": {
            "scheduling": {"level": level.upper()},
            "schedviz": {"level": level.upper()},
            "django": {"handlers": [], "level": libraries},
            "django.request": {"level": "ERROR"},  # a client's mistake is in the response
            "uvicorn.error": {"level": "ERROR"},  # warns of every malformed request
        },
    }
