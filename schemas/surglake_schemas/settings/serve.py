from typing import Literal, Self

from pydantic import Field, model_validator

from surglake_schemas.settings.base import Settings

StageName = Literal["features", "tcn", "segmentation", "graphs", "gcn", "background"]


class StageSettings(Settings):
    """One Ray Serve deployment."""

    replicas: int = Field(1, ge=1, le=1000, description="Processes that run this stage")
    cpus: float = Field(0.05, ge=0, description="Reserved for each replica. It may use more")
    gpus: float | None = Field(None, ge=0, le=1, description="By default, image networks share any GPU")
    threads: int | None = Field(None, ge=1, description="Of an image network; by default, its share of cores")


class ImageStageSettings(StageSettings):
    """A deployment that runs an image network, and gains replicas under load."""

    max_replicas: int | None = Field(
        None, ge=1, le=1000, description="By default, one for each GPU, or else for each node or eight cores"
    )

    @model_validator(mode="after")
    def _can_only_grow(self) -> Self:
        if self.max_replicas is not None and self.max_replicas < self.replicas:
            raise ValueError(f"max_replicas is {self.max_replicas}, which is fewer than replicas")
        return self


class ServeSettings(Settings):
    lake: str = Field(description="A folder, or s3://bucket/prefix")
    models: list[str] = Field([], description="By default, every phase model that can read a video")
    recordings: str | None = Field(
        None, description="A folder in which playback looks for videos that have moved, or have neutral ids"
    )

    features: ImageStageSettings = Field(ImageStageSettings(), description="Runs backbones")
    tcn: StageSettings = Field(StageSettings(), description="Also runs LSTMs")
    segmentation: ImageStageSettings = Field(ImageStageSettings(), description="Runs segmenters")
    graphs: StageSettings = Field(StageSettings(), description="Turns masks into scene graphs")
    gcn: StageSettings = Field(StageSettings(), description="Runs graph models")
    background: StageSettings = Field(StageSettings(), description="All slow work")
    gateways: int = Field(1, ge=1, le=1000, description="Replicas that answer HTTP under `serve deploy`")
    owners: int = Field(1, ge=1, le=64, description="Actors that share the streams under `serve deploy`")

    max_body_mb: float = Field(16, gt=0, le=16, description="A frame, or any other body but a video")
    max_upload_mb: float = Field(20_000, gt=0, description="The largest video")
    max_pixels: int = Field(4096 * 2304, ge=1, le=8192 * 8192, description="The largest frame")
    max_streams: int = Field(200, ge=1, description="Open at once")
    max_queued_frames: int = Field(64, ge=1, description="Waiting for the models, over all streams")
    max_batch: int = Field(8, ge=1, le=256, description="Frames that a stage takes at once")
    max_requests: int = Field(512, ge=1, description="Open requests and WebSockets")
    max_analyses: int = Field(8, ge=1, description="Being uploaded, waiting or running")
    idle_timeout_s: float = Field(600, gt=0, description="A stream that gets no frame for this long ends")
    keep_analyses_s: float = Field(24 * 3600, gt=0, description="How long an upload's result is kept")
    keep_recordings_days: float | None = Field(
        None, gt=0, description="Recordings of streams are erased after this long. By default they stay"
    )
