"""How each score is named for a reader, in the order in which scores are shown."""

from typing import NamedTuple

from surglake.evaluation.remaining import MINUTES_LEFT


class Metric(NamedTuple):
    name: str
    label: str
    meaning: str
    fraction: bool = True
    """Shown in per cent."""


METRICS = (
    Metric("accuracy", "Accuracy", "Labelled time with the right phase"),
    Metric("precision", "Precision", "Of the time given to a phase, how much was right"),
    Metric("recall", "Recall", "Of a phase's true time, how much was found"),
    Metric("jaccard", "Jaccard", "Overlap of a phase's true and predicted time"),
    Metric("f1", "F1", "Harmonic mean of precision and recall"),
    Metric("edit", "Edit", "How closely the order of phases matches"),
    *(
        Metric(f"f1_at_{k}", f"F1@{k}", f"Segments that overlap a true one by {k}% or more")
        for k in (10, 25, 50)
    ),
    Metric("false_switches_per_hour", "False switches per hour", "Switches that match no true change", False),
    Metric("delay_s", "Delay (s)", "Median time from a true phase change to its switch", False),
    Metric("missed_changes", "Missed changes", "True phase changes that no switch announced"),
    Metric("ece", "Calibration error", "Mean gap between confidence and accuracy"),
    Metric("tool_map", "Tool mAP", "Mean over the tools of average precision"),
    *(
        Metric(f"{who}_mae{when}_s", f"{label}{moment} (s)", meaning, False)
        for when, moment in (("", ""), *((f"_at_{m}", f", {m} min from the end") for m in MINUTES_LEFT))
        for who, label, meaning in (
            ("remaining", "Remaining time error", "Mean gap between the estimate and the time really left"),
            ("clock", "The clock's error", "The same, going only by how long other operations took"),
        )
    ),
    Metric("remaining_coverage", "Remaining time in its interval", "It should be about 80%"),
    Metric("miou", "mIoU", "Mean intersection over union of all classes"),
    Metric("miou_anatomy", "mIoU, anatomy", "Mean intersection over union of the anatomy classes"),
    Metric("miou_instruments", "mIoU, instruments", "Mean intersection over union of the instruments"),
    Metric("pixel_accuracy", "Pixel accuracy", "Labelled pixels with the right class"),
)
