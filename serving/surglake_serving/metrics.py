"""Prometheus metrics. They are counted where the streams are, so every gateway reports the same."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.frames = Counter(
            "surglake_frames", "Frames, by outcome", ["model", "outcome"], registry=registry
        )
        self.samples = Counter("surglake_samples", "Samples decided", ["model"], registry=registry)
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

    async def text(self) -> bytes:
        return generate_latest(self._registry)
