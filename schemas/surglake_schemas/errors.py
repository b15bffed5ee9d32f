"""Errors meant for the user. The message names the bad value and, where there is one, the remedy.

A message never names a flag, as its reader may be calling from Python. It says "the option `source_fps=25`"
or "the setting `epochs=N`", which the command line prints as its flags.
"""


class SurglakeError(Exception):
    """The job cannot be done with this data or this lake (exit code 1)."""


class StorageError(SurglakeError):
    """The disk or store does not answer, or refuses. The same request may work later."""


class UsageError(SurglakeError):
    """The request itself is wrong (exit code 2)."""


class KindError(UsageError):
    """A kind of model is not installed, does not load, or breaks the rules for its network."""


class DamagedModel(SurglakeError):
    """A model's files are missing, cut short or altered. Trying again does not help."""


class DamageError(StorageError):
    """A file of the lake is missing, cut off or altered."""

    def __str__(self) -> str:
        return f"{self.args[0]}. `surglake check` says how to mend it"


class ErasedError(SurglakeError):
    """A job tried to store something about a video that has been erased."""
