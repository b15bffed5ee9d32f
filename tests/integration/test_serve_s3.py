import httpx
import pytest

from surglake.lake import Lake
from surglake.lake.layout import RECORDINGS
from surglake.storage import Location
from surglake_serving.client import Client
from tests.local_server import local_server
from tests.served import jpegs_of, open_stream, over_http, predicted, wait_for


def test_an_exported_model_analyses_and_records_on_s3(s3_folder, phantom_lake, phantom_folder, tmp_path):
    lake, video = Lake(s3_folder), phantom_folder / "videos" / "eye05.mp4"
    phantom_lake.models.get("phases").export(Location.of(tmp_path / "model"))
    names = predicted(phantom_lake, "phases", video).names
    with local_server(lake, models=[str(tmp_path / "model")]) as url, Client(url) as client:
        assert [sample["phase"] for sample in client.analyse(video)["samples"]] == names
        wait_for(lambda: not (lake.root / "analyses").walk())
        with client.stream(record_as="room") as stream:
            for time_s, jpeg in enumerate(jpegs_of(video)[:10]):
                stream.push(jpeg, time_s)
    assert lake.sql("SELECT phase FROM predictions ORDER BY time_s")["phase"].to_pylist() == names[:10]


@pytest.mark.acceptance
def test_a_recording_on_s3_goes_on_with_the_next_server(s3_folder, phantom_lake, phantom_folder, tmp_path):
    lake, video = Lake(s3_folder), phantom_folder / "videos" / "eye05.mp4"
    phantom_lake.models.get("phases").export(Location.of(tmp_path / "model"))
    frames = list(enumerate(jpegs_of(video)[:20]))
    with local_server(lake, models=[str(tmp_path / "model")]) as url:
        over_http(stream := open_stream(url, "phases", record_as="room"), frames[:12])
    with local_server(lake, port=httpx.URL(url).port):
        over_http(stream, frames[12:])
        assert httpx.delete(stream, timeout=60).status_code == 204
    phases = lake.sql("SELECT phase FROM predictions ORDER BY time_s")["phase"].to_pylist()
    assert phases == predicted(phantom_lake, "phases", video).names[:20]
    assert not (lake.root / RECORDINGS).walk()
