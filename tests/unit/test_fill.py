from surglake.extraction.features import extract_features
from surglake_schemas.tables import FAILURES
from tests.served import copy_of


def test_a_failure_that_outlived_its_video_s_commit_is_cleared(phantom_lake, tmp_path):
    lake = copy_of(phantom_lake, tmp_path)
    backbone = lake.models.get("phases-backbone")
    step = {"dataset": "phantom", "step": "features", "source": backbone.id}
    lake.rows.replace(FAILURES, [{**step, "video_id": "eye01", "error": "The store was down"}])
    assert "eye01" in extract_features(lake, "phantom", backbone).unchanged
    assert not len(lake.rows.read(FAILURES))
