"""`optimize`, judged by what other programs can still read."""

import pytest

from surglake.lake import Lake, rows
from surglake.upkeep.optimize import optimize
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Video
from surglake_schemas.tables import FRAMES, PHASE_LABELS, VIDEOS
from tests.lake_contents import add_history, every_version
from tests.scored_lake import add_model


def test_optimize_clears_orphans_and_keeps_pinned_versions(lake, monkeypatch):
    add_history(lake)
    monkeypatch.setattr(rows, "_FULL_FILE_BYTES", 0)
    for name in "abc":
        lake.save_videos([Video("d", name)])
    add_model(lake, "pinning", {}, table_versions={"phase_labels": 5, "frames": 3})
    (lake.root / "bundles/killed/weights.safetensors").write_bytes(b"1")
    before = every_version(lake)

    assert [(t.folder, t.merged, t.orphans) for t in optimize(lake)] == [("videos", 3, 0), ("models", 1, 0)]
    assert len(lake.log(VIDEOS).files()) == 1
    counted = optimize(lake, orphan_age_s=0, dry_run=True)
    assert optimize(lake, orphan_age_s=0) == counted
    assert {t.folder: t.orphans for t in counted} == {"videos": 1, "frames": 1, "bundles": 1}
    after = every_version(lake)
    assert {key: after[key] for key in before} == before
    assert optimize(lake, keep_days=1) == []

    assert {t.folder: t.superseded for t in optimize(lake, keep_days=0)}["frames"] == 19
    for table, version in ((PHASE_LABELS, 5), (FRAMES, 3), (FRAMES, lake.log(FRAMES).version())):
        kept = Lake(lake.root).sql(f"FROM {table.name}", versions={table.name: version})
        assert len(kept) == len(before[table.name, version])
    with pytest.raises(UsageError, match="Version 4 of frames is gone"):
        lake.sql("FROM frames", versions={"frames": 4})
