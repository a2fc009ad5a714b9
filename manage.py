#!/usr/bin/env python
"""Django's management commands, with schedviz's settings."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "schedviz.settings")
    execute_from_command_line(sys.argv)
