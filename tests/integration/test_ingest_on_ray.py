"""Ingest through Ray Data."""

from surglake.ingestion import ingest, pipeline
from surglake.lake import Lake
from surglake.storage import Location
from surglake_jobs import ingest as job
from surglake_jobs import mapping
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import write_video


def test_ray_fills_the_tables_as_one_process_does(lake, tmp_path, monkeypatch):
    write_video(tmp_path / "d/long.mp4", 200)
    write_video(tmp_path / "d/short.mkv", 20)
    (tmp_path / "d/broken.mp4").write_text("not a video")
    (tmp_path / "d/labels.csv").write_text("video,start_frame,phase\nlong,0,Open\nlong,50,Close\n")
    source, plain = Location.of(tmp_path / "d"), Lake(tmp_path / "plain")
    expected = ingest(plain, source, None, IngestSettings())

    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.delattr(job, "ThreadPoolExecutor")
    monkeypatch.delattr(mapping, "ThreadPoolExecutor")
    monkeypatch.setattr(pipeline, "_PIECE_LIMITS_S", (0.005, 0.005))
    assert job.ingest(lake, source, None, IngestSettings()) == expected
    assert (expected.added, list(expected.failed)) == (["long", "short"], ["broken"])
    assert len(lake.frames("d")["long"].files) > 1
    for query in (
        "SELECT * FROM frames ORDER BY video_id, frame_index",
        "SELECT * EXCLUDE (labelled_at, saved_at) FROM phase_labels ORDER BY start_s",
        "SELECT * EXCLUDE ingested_at FROM videos ORDER BY video_id",
    ):
        assert lake.sql(query).to_pylist() == plain.sql(query).to_pylist()

    (tmp_path / "d/broken.mp4").unlink()
    monkeypatch.delattr(job, "job_map")
    assert job.ingest(lake, source, None, IngestSettings()).unchanged == ["long", "short"]
