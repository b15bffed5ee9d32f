"""The JSON half of a model bundle: all that is needed to rebuild the network and trace where it came from."""

from datetime import UTC, datetime
from typing import Any, Final, Literal

from pydantic import BaseModel, Field

from surglake_schemas.settings.base import Sampling

BUNDLE_FORMAT_VERSION = 1
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
KIND_PATTERN = r"[A-Za-z][A-Za-z0-9_-]{0,39}"

Role = Literal["backbone", "segmenter", "phase model"]
"""What a model is for, whatever its kind: it makes features, masks or phases."""
PHASE_MODEL: Final = "phase model"
TRAINING = "training"
"""The `protocol` of the rows in `metrics` that hold a training curve."""
INT8 = "int8"


class Quantized(BaseModel):
    """Where an int8 model came from, and what the change did to accuracy on videos it had not learnt from."""

    source: str
    videos: int
    accuracy_before: float
    accuracy_after: float


class StartingPoint(BaseModel):
    """The model whose weights a training began with. It may since have been removed."""

    model: str
    weights_sha256: str
    video_keys: list[str] = []
    """All that it and its parents had seen. Their files are among the manifest's `content_hashes`."""


class Manifest(BaseModel):
    format_version: int = BUNDLE_FORMAT_VERSION
    name: str = Field(pattern=f"^{NAME_PATTERN}$")
    version: int = 0
    """Given by the registry."""
    kind: str = Field(pattern=f"^{KIND_PATTERN}$")
    """It need not be installed: only running the model needs that."""
    kind_revision: int = Field(1, exclude_if=lambda revision: revision == 1)
    is_encoder_plug_in: bool = Field(False, exclude_if=lambda is_one: not is_one)
    """Whether it stands where a backbone does. Any other plug-in is a phase model."""
    settings: dict[str, Any]
    sampling: Sampling = Sampling()
    tone_maps: bool = Field(False, exclude_if=lambda wanted: not wanted)
    """Whether HDR video is tone-mapped for it, as ingest does. The first release did neither."""
    phases: list[str] = []
    tools: list[str] = []
    classes: list[str] = []
    anatomy_class_ids: list[int] = []
    instrument_class_ids: list[int] = []

    parents: dict[Role, str] = {}
    """The `name@version` of each model whose output this one reads."""
    inputs: dict[str, str] = {}
    """The tables read at prediction time (`features`, `scene_graphs`, `tool_labels`), with their sources."""
    network: dict[str, Any] = {}
    """What the data or the pretrained weights decided: input widths, pixel normalisation."""
    offline: bool = False
    """True if an output may depend on later frames."""
    weights_sha256: str = ""
    """Empty in the manifests of the first release."""
    parent_sha256: dict[Role, str] = {}
    """In an exported folder: the same for each parent."""
    pretrained_sha256: str = ""
    """Of the file that it started from, if `weights` named a folder."""
    imported_as: str | None = None
    """For a model from another lake: its `name@version` there."""
    guest: bool = False
    """It came in only to be run from a folder. It is never live or a default unless it is promoted."""

    dataset: str
    pooled: list[str] = Field([], exclude_if=lambda others: not others)
    """The other datasets that it learnt from."""
    started_from: StartingPoint | None = Field(None, exclude_if=lambda start: start is None)
    trained_on: dict[str, str] = {}
    """For each training and validation video, by `video_key`: a digest of its pixels, labels and split."""
    held_out: dict[str, int] = {}
    """Of those, by `video_key`: the member of a temporal model's ensemble that did not learn from it.

    Any other kind is its own member 0."""
    tag_count: int = Field(0, exclude_if=lambda count: not count)
    """How many tagged frames this backbone had to learn from."""
    content_hashes: list[str] = []
    table_versions: dict[str, int] = {}
    fingerprint: str = ""
    """Of settings, parents and data. Training again on the same fingerprint would make the same model."""
    precision: str = "fp32"
    """The arithmetic it was trained in; or int8, for a backbone that runs in it."""
    feature_precisions: list[str] = []
    """The arithmetic that made the features it learnt from."""
    quantized: Quantized | None = None
    batch_size: int | None = Field(None, exclude_if=lambda frames: frames is None)
    """The frames in each step of its training, if the setting `auto_batch` chose them."""
    best_epoch: int | None = None
    val_score: float | None = None
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def id(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def datasets(self) -> list[str]:
        return [self.dataset, *self.pooled]

    @property
    def seen(self) -> set[str]:
        """The `video_key` of each video that has shaped its weights, in this training or an earlier one."""
        return {*self.trained_on, *(self.started_from.video_keys if self.started_from else ())}

    @property
    def role(self) -> Role:
        if self.kind == "backbone" or self.is_encoder_plug_in:
            return "backbone"
        return "segmenter" if self.kind == "segmenter" else PHASE_MODEL

    @property
    def is_phase_model(self) -> bool:
        return self.role == PHASE_MODEL

    @property
    def is_graph_model(self) -> bool:
        """Whether it reads scene graphs alone, and so can be explained by their nodes and edges."""
        return set(self.inputs) == {"scene_graphs"}

    @property
    def spots_tools(self) -> bool:
        """Whether this is a backbone that learnt tools alone, and whose features hold their logits."""
        return bool(self.settings.get("spot_tools"))

    @property
    def finds_picture(self) -> bool:
        """Whether this is an image network that is shown only the camera's picture, not the whole frame."""
        return bool(self.settings.get("find_picture"))

    @property
    def shares_trunk(self) -> bool:
        """Whether this is a fused model whose segmenter's pass gives its backbone's features too."""
        return bool(self.network.get("shares_trunk")) and self.quantized is None

    @property
    def reads_video(self) -> bool:
        """Whether this is a phase model whose parents make all its inputs from frames."""
        return self.is_phase_model and set(self.inputs.values()) <= set(self.parents.values())

    def construction(self) -> dict[str, Any]:
        """All that decides its answers, besides its own weights and its parents'. Phases can be renamed."""
        names = {"tools", "classes", "anatomy_class_ids", "instrument_class_ids"}
        network = {"kind", "kind_revision", "settings", "network", "offline", "precision"}
        frames = {"sampling", "tone_maps"}
        roles = {parent: role for role, parent in self.parents.items()}
        inputs = {table: roles.get(source, source) for table, source in self.inputs.items()}
        return {
            **self.model_dump(mode="json", include=names | network | frames),
            "inputs": inputs,
            "phases": len(self.phases),
        }

    def has_recipe_of(self, other: "Manifest") -> bool:
        """An imported fingerprint names its parents as another lake did, so they are compared too."""
        return bool(self.fingerprint) and (self.fingerprint, self.parents) == (
            other.fingerprint,
            other.parents,
        )

    def summary(self) -> dict[str, Any]:
        """Without the lists of videos, which can be long."""
        lists = dict.fromkeys(("trained_on", "held_out", "content_hashes"), True)
        exclude: dict[str, Any] = {**lists, "started_from": {"video_keys"}}
        return {"model": self.id, **self.model_dump(exclude=exclude)}
