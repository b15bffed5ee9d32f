import pytest

from surglake.lake import Lake
from tests.registered import damage


@pytest.mark.acceptance
def test_a_bad_retraining_stays_out_of_service_and_fit_mends_damage(surglake, phantom_folder, tmp_path):
    settings = ["--set=backbone.epochs=0", "--set=backbone.size_px=32"]
    fit = ["fit", phantom_folder, "--name", "m", "--preset", "tiny", *settings]
    assert "m@1 is live" in surglake(*fit).stdout
    retrained = surglake(*fit, "--set=tcn.epochs=1", "--set=tcn.learning_rate=1e-9")
    assert "m@1 stays live" in retrained.stdout and "Next: surglake models promote m@2" in retrained.stderr
    assert "less accurate" in surglake("models", "promote", "m", exit_code=1).stderr

    in_service = Lake(tmp_path / "lake").models.get("m@live")
    damage(in_service, "altered"), damage(in_service.parents["backbone"], "missing")
    assert "The weights of" in surglake("models", "export", "m@live", "out", exit_code=1).stderr
    assert surglake(*fit, "--json")["live"] == in_service.id == "m@1"
    surglake("check")
