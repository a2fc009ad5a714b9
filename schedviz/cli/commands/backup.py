"""Write everything stored to one file. The server can keep running."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from scheduling.kube.errors import InputError
from schedviz import startup
from schedviz.cli.progress import stages


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file, or - for standard output")
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    startup.load_django(args)
    from schedviz import backups

    path = Path(args.file)
    with startup.database_errors(), stages("Backing up") as report:
        if args.file == "-":
            count = backups.write(sys.stdout.buffer, report)
        elif path.exists():
            raise InputError(f"{path} already exists. Choose a new name.")
        else:
            try:
                # The name appears only once the backup is whole.
                with tempfile.TemporaryDirectory(dir=path.parent, prefix=".schedviz-") as folder:
                    draft = Path(folder, "backup")
                    with draft.open("wb") as file:
                        count = backups.write(file, report)
                        file.flush()
                        os.fsync(file.fileno())
                    draft.rename(path)
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from None
    print(f"Backed up {count:,} rows.", file=sys.stderr)
    return 0
