import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("SURGLAKE_TEST_DATA")
    if not folder:
        pytest.skip("SURGLAKE_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def _child_signal_as_found():
    """A DataLoader with workers leaves a handler behind, which would run as each later subprocess ends."""
    handler = signal.getsignal(signal.SIGCHLD)
    yield
    if signal.getsignal(signal.SIGCHLD) != handler:
        signal.signal(signal.SIGCHLD, handler)


@pytest.fixture
def lake(tmp_path):
    from surglake.lake import Lake

    return Lake(tmp_path / "lake")


@pytest.fixture(scope="session")
def phantom_folder(tmp_path_factory):
    from surglake.phantom import write_phantom

    return write_phantom(tmp_path_factory.mktemp("source") / "phantom", videos=5, duration_s=60)


@pytest.fixture(scope="session")
def phantom_lake(tmp_path_factory, phantom_folder):
    """Dataset `phantom`, models `phases` (TCN) and `graph` (GCN), and predictions. Copy it to change it."""
    from surglake.extraction.features import extract_features
    from surglake.extraction.graphs import extract_graphs
    from surglake.extraction.masks import extract_masks
    from surglake.extraction.predictions import extract_predictions
    from surglake.ingestion import ingest
    from surglake.lake import Lake
    from surglake.storage import Location
    from surglake.training.plan import Request, make_plan
    from surglake.training.runs import train
    from surglake_schemas.settings.ingest import IngestSettings

    lake = Lake(tmp_path_factory.mktemp("phantom") / "lake")

    def trained(kind, name, **overrides):
        return train(lake, make_plan(lake, Request(kind, "phantom", name, "tiny", overrides)))

    videos = ingest(lake, Location.of(phantom_folder), "phantom", IngestSettings()).added
    extract_features(lake, "phantom", trained("backbone", "phases-backbone", epochs=10, size_px=64))
    segmenter = trained("segmenter", "graph-segmenter")
    extract_masks(lake, "phantom", segmenter)
    extract_graphs(lake, "phantom", segmenter)
    for model in (trained("tcn", "phases"), trained("gcn", "graph")):
        extract_predictions(lake, "phantom", model, videos)
    return lake


@pytest.fixture(scope="session")
def spotting_lake(tmp_path_factory, phantom_lake):
    """With tool labels too, and the model `on-spots`, whose backbone spots them."""
    from tests.spotting_lake import make_spotting_lake

    return make_spotting_lake(phantom_lake, tmp_path_factory.mktemp("spotting") / "lake")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip means that something is not installed, so it fails. CI has no GPU."""
    report = yield
    if report.skipped and os.environ.get("CI") and "CUDA" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
