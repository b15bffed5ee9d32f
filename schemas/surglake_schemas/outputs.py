"""What a model says about one sample. An output is declared here, and nowhere else."""

from pydantic import BaseModel, Field

from surglake_schemas.footage import Footage


class Outputs(BaseModel):
    """Beside the phase. Each is null from a model that does not give it.

    A field's type is its form: `dict[str, float]` is a score for each of several names, a `Literal` is one of
    a few categories, and `float` is a number. It becomes a column of `predictions`, columns of CSV files, and
    a field of JSON files and live answers. Add a new one last, which keeps the columns of CSV files in place.
    """

    tools: dict[str, float] | None = Field(
        None, description="For each tool, from 0 to 1: how sure the model is that it is in the picture"
    )
    footage: Footage | None = Field(
        None, description="What is on screen. With `out_of_body` or `no_signal`, the phase is only held"
    )
    remaining_s: float | None = Field(
        None, description="Until the operation ends, which is as likely to come sooner as later"
    )
    remaining_low_s: float | None = Field(None, description="One operation in ten ends sooner")
    remaining_high_s: float | None = Field(None, description="One operation in ten ends later")


class SampleAnswer(Outputs):
    """A stream's newest settled sample."""

    frame_index: int
    time_s: float = Field(description="Of the sample, from the stream's first frame")
    phase: str | None = Field(description="Null until surgery has been seen")
    since_s: float = Field(description="The sample with which this phase began: a new value is a change")
    confidence: float | None = Field(description="Null while no surgery is on screen")
    probabilities: dict[str, float] | None


OUTPUTS = tuple(Outputs.model_fields)
REMAINING = ("remaining_s", "remaining_low_s", "remaining_high_s")
IN_VIEW = 0.5
"""A tool whose score is above this counts as seen."""
