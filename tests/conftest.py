import os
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


@pytest.fixture
def lake(tmp_path):
    from surglake.lake import Lake

    return Lake(tmp_path / "lake")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip means that something is not installed, so it fails. CI has no GPU."""
    report = yield
    if report.skipped and os.environ.get("CI") and "CUDA" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
