"""Which of a client's failed requests are sent again, and what is said meanwhile."""

import logging
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

from surglake_schemas.errors import SurglakeError
from surglake_schemas.http import Refusal

Result = TypeVar("Result")
_SAY_EVERY = 15


class Unreachable(SurglakeError):
    """No answer came, so the request may or may not have been carried out."""


def may_pass(error: BaseException) -> bool:
    """Serve's proxy answers 500 when a gateway dies under a request."""
    return isinstance(error, Unreachable) or (
        isinstance(error, Refusal) and (error.status in (408, 429) or error.status >= 500)
    )


def is_outage(error: BaseException) -> bool:
    """The server says that it did nothing, so even a request that must not be repeated can be."""
    return isinstance(error, Refusal) and error.status == 503


def with_retries(
    attempt: Callable[[], Result], patience_s: float, when: Callable[[BaseException], bool] = may_pass
) -> Result:
    retrying = Retrying(
        retry=retry_if_exception(when),
        stop=stop_after_delay(patience_s),
        wait=wait_random_exponential(0.2, max=2),
        before_sleep=_say_waiting,
        reraise=True,
    )
    return retrying(attempt)


def _say_waiting(attempt: RetryCallState) -> None:
    """The last answer must not pass for the current one."""
    if attempt.attempt_number % _SAY_EVERY == 3 and attempt.outcome:
        logging.getLogger("surglake.serving").warning(
            "Waiting for the server: %s", attempt.outcome.exception()
        )
