"""`python -m simcount`."""

import sys

from simcount.cli import main

if __name__ == "__main__":
    sys.exit(main())
