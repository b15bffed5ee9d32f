"""The `surglake` executable."""

import sys

try:
    import surglake  # noqa: F401  It refuses native Windows, which must come before any other import.
except ImportError as error:
    sys.exit(f"Error: {error}")
