"""Create the database's tables, or upgrade them to this release."""

import argparse

from schedviz import startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    startup.load_django(args)
    count = startup.migrate()
    print(f"Applied {count} migration(s)." if count else "The database is up to date.")
    return 0
