from surglake.lake import Lake
from surglake.storage import Location
from surglake_serving.client import Client
from tests.local_server import local_server
from tests.served import jpegs_of, predicted, wait_for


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
