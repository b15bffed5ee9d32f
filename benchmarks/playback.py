"""What playback costs the server: CPU seconds for each second of real video, hiding included."""

import os
import tempfile
import time
from pathlib import Path

from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.storage import Location
from surglake_schemas.settings.ingest import IngestSettings
from surglake_serving.review.lookups import Lookups
from surglake_serving.review.playback import playback_fps

CLIPS, SECONDS = ("chole-2", "hysterectomy-1080p"), 6


def main():
    for name in CLIPS:
        with tempfile.TemporaryDirectory() as folder:
            lake, clip = Lake(folder), Path(os.environ["SURGLAKE_TEST_DATA"], "clips", f"{name}.mp4")
            ingest(lake, Location.of(clip), "d", IngestSettings())
            [video], answer = lake.videos(), Lookups(lake).answer
            fps = round(playback_fps(video))
            answer("playback", "d", name, 0, None, False)
            started = time.process_time()
            size = sum(
                len(answer("playback", "d", name, n * fps, None, False)) for n in range(1, SECONDS + 1)
            )
            cpu_s = (time.process_time() - started) / SECONDS
            print(
                f"{video.height}p at {fps} fps: {cpu_s:.2f} CPU s and {size / SECONDS / 1e6:.1f} MB a second"
            )


if __name__ == "__main__":
    main()
