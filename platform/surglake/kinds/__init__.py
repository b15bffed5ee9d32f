"""Kinds of model: the built-in ones, and those that other packages add. Importing this needs no torch."""

from surglake.kinds.record import Kind
from surglake.kinds.registry import find_kind, kind_names
from surglake_schemas.errors import KindError
from surglake_schemas.settings.encoder import EncoderSettings
from surglake_schemas.settings.temporal import TemporalSettings

__all__ = ["EncoderSettings", "Kind", "KindError", "TemporalSettings", "find_kind", "kind_names"]
