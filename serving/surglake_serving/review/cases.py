"""What the page asks about cases: the cohort, one case's report, and moments like the one on screen."""

from dataclasses import asdict

from surglake.inference.similar import Moments
from surglake.lake import Lake
from surglake.reporting.cases.case import read_case
from surglake.reporting.cases.cohort import read_cohort
from surglake.reporting.cases.report import report_html
from surglake.reporting.palette import legend
from surglake_serving.review.models import Json
from surglake_serving.review.surgery import Surgeries


class Cases:
    def __init__(self, lake: Lake, surgeries: Surgeries) -> None:
        self._lake, self._surgeries, self._moments = lake, surgeries, Moments(lake)

    def cohort(self, dataset: str) -> Json:
        record = self._lake.dataset(dataset)
        cohort = read_cohort(self._lake, dataset)
        phases = dict.fromkeys([*record.phases, *(row["phase"] for row in cohort.durations if row["phase"])])
        return asdict(cohort) | {"phases": legend(phases)}

    def report(self, dataset: str, video_id: str, reveal: bool) -> str:
        return report_html(read_case(self._lake, self._surgeries.video(dataset, video_id), reveal=reveal))

    def similar(self, dataset: str, video_id: str, time_s: float, model: str | None) -> list[Json]:
        self._surgeries.video(dataset, video_id)
        return [asdict(moment) for moment in self._moments.like(dataset, video_id, time_s, model)]
