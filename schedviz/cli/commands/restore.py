"""Load a backup into an empty database, SQLite or PostgreSQL, and upgrade it to this release."""

import argparse
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from scheduling.kube.errors import InputError
from schedviz import startup
from schedviz.cli.progress import stages


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file from `schedviz backup`, or - for standard input")
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    with ExitStack() as stack:
        file: IO[bytes]
        try:
            file = sys.stdin.buffer if args.file == "-" else stack.enter_context(Path(args.file).open("rb"))
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise InputError(f"cannot read {args.file}: {error.strerror}") from None
        startup.load_django(args)
        from schedviz import backups

        with startup.database_errors(), stages("Checking the backup") as report:
            count = backups.restore(file, report)
            report(None, "Upgrading the tables")
            startup.migrate()
    print(f"Restored {count:,} rows.", file=sys.stderr)
    return 0
