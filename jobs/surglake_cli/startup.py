"""A third of a short command's time would go on things that it never uses."""

import atexit
import gc
import sys

_OBJECTS_PER_COLLECTION = 100_000


class _WithoutPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_quickly() -> None:
    """Call it before the command's imports. A command that hands data frames to Arrow must not."""
    # Importing makes many objects and no garbage, and what is left at exit needs no collecting.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    import pyarrow as pa

    # Arrow imports pandas to ask whether its first list is a Series. It tries again if it really needs it.
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
