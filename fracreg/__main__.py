"""`python -m fracreg`."""

import sys

from fracreg.cli import main

sys.exit(main())
