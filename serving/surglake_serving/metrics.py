"""Prometheus metrics. They are counted where the streams are, so every gateway reports the same."""

from collections.abc import Iterable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from surglake.timeline import Timeline
from surglake_schemas.footage import FOOTAGE


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.frames = Counter(
            "surglake_frames", "Frames, by outcome", ["model", "outcome"], registry=registry
        )
        self._samples = Counter("surglake_samples", "Samples decided", ["model"], registry=registry)
        self._footage = Counter(
            "surglake_footage_samples", "Samples, by what they show", ["model", "footage"], registry=registry
        )
        self._confidence = Histogram(
            "surglake_confidence",
            "Confidence of each sample that shows surgery",
            ["model"],
            buckets=[0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1],
            registry=registry,
        )
        self.sample_seconds = Histogram(
            "surglake_sample_seconds",
            "Time to answer a frame that settles a sample",
            ["model"],
            registry=registry,
        )
        self.batch_frames = Histogram(
            "surglake_batch_frames",
            "Frames in each batch of an image network",
            ["model"],
            buckets=[1, 2, 4, 8, 16, 32],
            registry=registry,
        )
        self.streams = Gauge("surglake_streams", "Open streams", registry=registry)
        self.queued_frames = Gauge(
            "surglake_queued_frames", "Frames waiting for the models", registry=registry
        )
        self.expired = Counter("surglake_expired_streams", "Streams ended for being idle", registry=registry)
        self.analyses = Gauge("surglake_analyses", "Analyses waiting or running", registry=registry)

    def count_answers(self, answers: Timeline) -> None:
        self._samples.labels(answers.model).inc(len(answers))
        if footage := answers.outputs.get("footage"):
            # Every kind has a series from the start: an alarm cannot see the rise of one that was not there.
            for code, kind in enumerate(FOOTAGE):
                self._footage.labels(answers.model, kind).inc(int((footage.values == code).sum()))
        for confidence in answers.confidence[answers.seen].tolist():
            self._confidence.labels(answers.model).observe(confidence)

    async def text(self) -> bytes:
        return generate_latest(self._registry)


def summed(texts: Sequence[bytes]) -> bytes:
    """The metrics of several owners, as those of one."""
    return generate_latest(_Sum(texts))


class _Sum(Collector):
    def __init__(self, texts: Sequence[bytes]) -> None:
        self._families = [
            family for text in texts for family in text_string_to_metric_families(text.decode())
        ]

    def collect(self) -> Iterable[Metric]:
        totals: dict[str, Metric] = {}
        for family in self._families:
            total = totals.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            samples = {(sample.name, *sample.labels.items()): sample for sample in total.samples}
            combine = min if family.name.endswith("_created") else sum
            for sample in family.samples:
                if other := samples.get(key := (sample.name, *sample.labels.items())):
                    sample = sample._replace(value=combine([sample.value, other.value]))
                samples[key] = sample
            total.samples = list(samples.values())
        return totals.values()
