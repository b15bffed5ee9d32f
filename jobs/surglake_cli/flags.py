"""The library's messages name options and settings as Python does. On the command line they are flags."""

import logging
import re
import shlex

_MENTION = re.compile(r"[Tt]he (option|setting) `([^`\n]+)`")


def with_flags(message: str) -> str:
    """The option `source_fps=25` becomes --source-fps 25, and the setting `a=1` becomes --set a=1."""

    def flag(mention: re.Match[str]) -> str:
        name, equals, value = mention[2].partition("=")
        if mention[1] == "setting":
            return f"--set {shlex.quote(mention[2])}" if equals else mention[0]
        spelt = "set" if name == "settings" else name.replace("_", "-")
        return f"--{spelt} {shlex.quote(value)}" if equals else f"--{spelt}"

    return _MENTION.sub(flag, message)


class FlagFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_flags(super().format(record))
