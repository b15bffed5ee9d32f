"""Settings of `ingest`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from surglake_schemas.settings.base import Sampling

Layout = Literal[
    "cholec80",
    "m2cai16",
    "cholect50",
    "multibypass140",
    "cataracts",
    "cataract-101",
    "cataract-1k",
    "cadis",
    "autolaparo",
    "ms-tcn",
    "images",
    "coco",
    "plain",
]


class IngestSettings(Sampling):
    """Sampling values that are left unset follow the dataset's earlier videos."""

    layout: Layout | None = Field(None, description="Detected unless given")
    source_fps: float | None = Field(None, gt=0, le=1000, description="The rate that frame numbers count at")
    features_fps: float | None = Field(None, gt=0, le=120, description="Rows per second in .npy files")
    features_axes: Literal["time,width", "width,time"] | None = Field(
        None, description="The order of the axes in .npy files; detected unless given"
    )
    images_fps: float | None = Field(
        None, gt=0, le=120, description="Images per second, in folders that count images and not frames"
    )
    first_frame: int | None = Field(None, ge=0, description="The first frame's number in label files")
    label_tolerance_s: float = Field(2.0, ge=0, description="How far labels may miss the end of their video")
    partial_labels: bool = Field(False, description="Accept labels that stop long before the video does")
    only_rows: dict[str, str] = Field({}, description="Read only the label rows with these values, by column")
    phase_names: dict[str, Annotated[str, Field(pattern=r"\w")]] = Field(
        {}, description="Renames phases, or names their ids"
    )
    label_level: Literal["phases", "steps"] = Field("phases", description="Where files hold both")
    label_track: str | None = Field(None, description="The tier or track that holds the phases, of several")
    label_points: Literal["starts", "timestamps"] | None = Field(
        None, description="Whether single moments are where phases start, or lie somewhere inside them"
    )
    annotators: bool = Field(False, description="Keep each person's labels, from a column `annotator`")
    accept_predictions: bool = Field(
        False, description="Confirm the segments and shapes that an annotation tool marks as a model's"
    )
    empty_images: Literal["background", "unlabelled"] | None = Field(
        None, description="What an image with no shape means in a COCO file"
    )
    cadis_task: Literal["I", "II", "III"] = Field("II", description="Which of CaDIS's three sets of classes")
    class_map: dict[str, list[Annotated[int, Field(ge=0, lt=255)]]] = Field(
        {}, max_length=255, description="CaDIS classes of your own: each name with its raw ids"
    )
    split: Literal["published", "40/8/32", "32/8/40", "40/40", "seeded"] = Field(
        "published", description="The layout's own split, one of Cholec80's, or a random one"
    )
    split_number: int = Field(1, ge=0, description="Which of the MS-TCN layout's splits")
    val_fraction: float = Field(0.15, ge=0, lt=1, description="In a random split")
    test_fraction: float = Field(0.15, ge=0, lt=1, description="In a random split")
    seed: int = Field(0, ge=0, description="Of a random split")
    replace: list[str] = Field([], description="Ids whose stored video may give way to other footage")
    neutral_ids: str | None = Field(
        None, min_length=1, description="The key of the ids that are stored in place of file names"
    )
    keep_columns: list[str] | None = Field(
        None, description="Columns of videos.csv to store, though they may identify a patient"
    )

    @field_validator("layout", "label_level", "split", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("cadis_task", mode="before")
    @classmethod
    def _roman(cls, value: object) -> str:
        return {"1": "I", "2": "II", "3": "III"}.get(str(value), str(value).upper())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.val_fraction + self.test_fraction >= 1:
            raise ValueError("val_fraction and test_fraction leave nothing to train on")
        raw_ids = [raw_id for members in self.class_map.values() for raw_id in members]
        if len(set(raw_ids)) < len(raw_ids):
            raise ValueError("class_map gives one raw id to two classes")
        return self

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(include=set(Sampling.model_fields)))
