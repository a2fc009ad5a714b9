import sys

from schedviz.cli import main

sys.exit(main())
