"""Settings are layered: a preset, then a TOML file, then `key=value` pairs."""

import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from surglake_schemas.errors import UsageError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Sampling(Settings):
    """How a video becomes JPEG frames. Ingest, `predict` and streams all use it."""

    fps: float = Field(1.0, gt=0, le=120, description="Samples per second")
    max_short_side_px: int = Field(540, ge=16, le=4320, description="Larger frames are shrunk to this")
    jpeg_quality: int = Field(90, ge=1, le=100, description="Of the stored frames")


class TrainingSettings(Settings):
    """What the training loop needs of every kind of model."""

    epochs: int = Field(25, ge=1, description="Passes over the training data")
    patience: int | None = Field(None, ge=1, description="Stop after this many epochs without a new best")
    learning_rate: float = Field(5e-4, gt=0, description="The optimiser's, at its highest")
    schedule: Literal["constant", "cosine"] = Field("constant", description="Cosine also warms up")
    weight_decay: float = Field(0.0, ge=0, description="The optimiser's")
    max_gradient_norm: float | None = Field(
        None, gt=0, description="Larger gradients are scaled down to this"
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds weights, order and augmentation")
    # Left out of a manifest unless it is set, so that the fingerprints of earlier models hold.
    learn_unconfirmed: bool = Field(
        False,
        description="Also learn from a model's segments that nobody has confirmed",
        exclude_if=lambda wanted: not wanted,
    )


class ImageSettings(TrainingSettings):
    """For the networks that read frames."""

    batch_size: int
    auto_batch: bool = Field(
        False,
        description="Fit the batch to the GPU's memory and the workers, and the learning rate to the batch",
        exclude_if=lambda wanted: not wanted,
    )
    # Presets turn it on. A manifest without it is of a model that reads whole frames.
    find_picture: bool = Field(
        False,
        description="Crop each frame to the camera's picture, and tell when there is none",
        exclude_if=lambda wanted: not wanted,
    )


S = TypeVar("S", bound=Settings)


def read_overrides(config: Path | None, pairs: Iterable[str] = ()) -> dict[str, Any]:
    """The nested values of a TOML file and of `key=value` pairs."""
    values: dict[str, Any] = {}
    if config is not None:
        from charset_normalizer import from_path

        try:
            values = tomllib.loads(str(from_path(config, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()))
        except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"Cannot read the settings in {config}: {error}") from error
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f"A setting is written key=value, not {pair!r}")
        value: Any = None if text.strip().lower() == "none" else text
        if text.startswith(("[", "{", '"')):
            with suppress(tomllib.TOMLDecodeError):
                value = tomllib.loads(f"value = {text}")["value"]
        values = merge(values, nested(key.strip(), value))
    return values


def nested(key: str, value: Any) -> dict[str, Any]:
    """Dots in a key name a table: `a.b` gives `{"a": {"b": value}}`."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, table by table."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            are_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if are_tables else value
    return merged


def preset(presets: Mapping[str, Mapping[str, Any]], name: str) -> Mapping[str, Any]:
    if name not in presets:
        raise UsageError(f"There is no preset {name!r} for this model (presets: {', '.join(presets)})")
    return presets[name]


def resolve(kind: type[S], *layers: Mapping[str, Any]) -> S:
    """Validate the merged layers, or say which key is wrong."""
    try:
        return kind.model_validate(merge(*layers))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                problems.append(f"{key!r} is not a setting (settings: {', '.join(kind.model_fields)})")
            else:
                problems.append(f"{key} = {problem['input']!r}: {problem['msg']}" if key else problem["msg"])
        raise UsageError("; ".join(problems)) from None
