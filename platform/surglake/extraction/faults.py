"""Telling a fault of the store or the card, which may pass, from a fault in a video, which will not."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from surglake_schemas.errors import DamageError, StorageError, SurglakeError

Result = TypeVar("Result")

WAITS_S = (1, 4, 16)
"""Before each further attempt."""
_OF_A_STORE_OR_CARD = re.compile(r"AWS Error|CUDA|cuDNN|CUBLAS")


class TransientError(SurglakeError):
    """Nothing is wrong with the data. A worker's error travels as this, which needs no torch to be read."""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, TransientError) else f"{type(error).__name__}: {error}"


def is_transient(error: BaseException) -> bool:
    """Pillow and Arrow raise OSError for bad data too, but with no errno."""
    if isinstance(error, SurglakeError):
        return isinstance(error, TransientError | StorageError) and not isinstance(error, DamageError)
    if isinstance(error, MemoryError | ConnectionError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno:
        return True
    return isinstance(error, OSError | RuntimeError) and bool(_OF_A_STORE_OR_CARD.search(str(error)))


def resuming(attempt: Callable[[], Iterable[Result]]) -> Iterator[Result]:
    """The results of `attempt`, which is called again after a transient fault to do what is left.

    A long job may meet any number of faults. It stops only when several in a row let nothing be finished.
    """
    waits_s = iter(WAITS_S)
    while True:
        try:
            for result in attempt():
                waits_s = iter(WAITS_S)
                yield result
            return
        except Exception as error:
            if not is_transient(error):
                raise
            cause = describe(error).partition("\n")[0]
            if (wait_s := next(waits_s, None)) is None:
                raise SurglakeError(
                    f"Extraction stopped after {len(WAITS_S) + 1} attempts, through no fault of a video: "
                    f"{cause}. Finished videos are kept, and the same command continues"
                ) from error
            logging.getLogger("surglake").warning("Trying again in %g s: %s", wait_s, cause)
        time.sleep(wait_s)
