"""Run only the dashboard and the API. Any number can share a database."""

import argparse

from schedviz import startup, webserver


def add_arguments(parser: argparse.ArgumentParser) -> None:
    webserver.add_arguments(parser)
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    webserver.exit_on_signals()
    startup.open_database(args)
    with webserver.listen(args.port) as listener:
        webserver.serve(listener)
    return 0
