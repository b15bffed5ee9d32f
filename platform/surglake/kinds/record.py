"""The record that registers a kind of model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from surglake_schemas.manifest import PHASE_MODEL, Manifest, Role
from surglake_schemas.settings.base import TrainingSettings, preset, resolve
from surglake_schemas.settings.encoder import ENCODER_PRESETS, FINE_TUNING_SPACE, EncoderSettings
from surglake_schemas.settings.temporal import TEMPORAL_PRESETS, TEMPORAL_SPACE, TemporalSettings

S = TypeVar("S", bound=TrainingSettings)
Values = Mapping[str, Any]
Presets = Mapping[str, Values]
TaskName = Literal["temporal", "encoder", "segmenter", "graph"]


@dataclass(frozen=True)
class TaskDefaults:
    """What all the kinds of one task share."""

    role: Role
    settings: type[TrainingSettings] = TrainingSettings
    presets: Presets = field(default_factory=dict)
    search_space: Values = field(default_factory=dict)


TASKS: dict[TaskName, TaskDefaults] = {
    "temporal": TaskDefaults(PHASE_MODEL, TemporalSettings, TEMPORAL_PRESETS, TEMPORAL_SPACE),
    "encoder": TaskDefaults("backbone", EncoderSettings, ENCODER_PRESETS, FINE_TUNING_SPACE),
    "segmenter": TaskDefaults("segmenter", search_space=FINE_TUNING_SPACE),
    "graph": TaskDefaults(PHASE_MODEL),
}


@dataclass(frozen=True)
class Situation:
    """What a preset may depend on."""

    overrides: Values = field(default_factory=dict)
    has_gpu: bool = False
    videos_with_tools: int = 0
    only_tags: bool = False
    """Whether tools are labelled in single frames alone."""

    @property
    def wants_auto_batch(self) -> bool:
        """For a default recipe. A batch that the user names is kept."""
        return self.has_gpu and "batch_size" not in self.overrides


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[S]):
    """A kind of model. To add one, name this record in the entry-point group `surglake.models`."""

    task: TaskName
    """What it learns from, and so how it is trained and run. A plug-in is `temporal` or `encoder`."""
    settings: type[S]
    """A subclass of `TemporalSettings` or `EncoderSettings`."""
    build: Callable[..., Any]
    """Makes the untrained network.

    For the task `temporal`, `build(settings, width, phase_count)` gives a `TemporalNetwork`.
    For `encoder`, `build(settings, pretrained)` gives an `Encoder`. `pretrained` is true as training
    starts, and false when stored weights are about to replace the network's own.
    """
    presets: Presets | Callable[[Situation], Presets] = field(default_factory=dict)
    """Values of settings, by the name of the preset. Each is laid over the task's preset of that name."""
    search_space: Values = field(default_factory=dict)
    """For `tune`, laid over the task's: for each setting, a list of choices or `low`, `high` and `log`."""
    revision: int = 1
    """Raise it when the network's code changes its answers. Models are then trained again, not misread."""
    checked: Callable[[S], S] = lambda settings: settings
    """A last look at the settings before training, for checks too slow to run whenever they are read."""
    hub_repository: Callable[[S], str] | None = None
    """For a kind whose setting `weights` is hub, random or a folder: where on the hub they are."""

    @property
    def role(self) -> Role:
        return TASKS[self.task].role

    def choose_settings(self, preset_name: str, situation: Situation) -> S:
        """The task's preset, then this kind's, then the user's overrides."""
        task = TASKS[self.task]
        own = self.presets(situation) if callable(self.presets) else self.presets
        preset({**task.presets, **own}, preset_name)
        # A default that the kind's settings give for themselves counts for more than the task's preset.
        shared = {
            name: value
            for name, value in task.presets.get(preset_name, {}).items()
            if self.settings.model_fields[name].default == task.settings.model_fields[name].default
        }
        return self.checked(resolve(self.settings, shared, own.get(preset_name, {}), situation.overrides))

    def values_in(self, manifest: Manifest) -> dict[str, Any]:
        """Every setting of a trained model, with those that its manifest leaves out because they are off."""
        return dict(self.settings(**manifest.settings)) | manifest.settings

    def default_space(self) -> dict[str, Any]:
        return {**TASKS[self.task].search_space, **self.search_space}
