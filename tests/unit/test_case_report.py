"""`surglake report` and `surglake cohort`, and the same from the page's routes."""

import base64
import html
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from surglake_cli.app import app
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.tables import FRAMES
from tests.cohort_lake import PHASES, add_cohort, timeline
from tests.page_client import page_client
from tests.scored_lake import HOSTILE, add_model, encoded, switching_at, write


def run(lake, *words):
    result = CliRunner().invoke(app, [*map(str, words), "--lake", lake.root.uri], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def report(lake, tmp_path, video_id, *words):
    run(lake, "report", video_id, "--out", tmp_path / "report.html", *words)
    return (tmp_path / "report.html").read_text()


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]+>", " ", markup, flags=re.DOTALL)).split())


def seconds(words):
    return sum(
        int(n) * {"h": 3600, "min": 60, "s": 1}[unit] for n, unit in re.findall(r"(\d+) (h|min|s)\b", words)
    )


def table_of(markup):
    rows = re.findall(r"<tr class.*?</tr>", markup, re.DOTALL)
    return [[text_of(cell) for cell in re.findall(r"<t[hd].*?</t[hd]>", row, re.DOTALL)] for row in rows]


def test_the_figures_of_a_real_case_are_those_of_sql(test_data, lake, tmp_path):
    run(lake, "ingest", test_data / "cholec80-signals", "--dataset", "d")
    markup = report(lake, tmp_path, "video05")

    def sql(query):
        return json.loads(run(lake, "sql", query, "--json"))

    # From the plain views, with none of the cohort's own.
    expected = sql("""
        WITH d AS (
            SELECT video_id, phase, duration_s, first_start_s FROM phase_durations
            UNION ALL SELECT video_id, 'Whole operation', sum(duration_s), 1e9 FROM phase_durations GROUP BY 1
        )
        SELECT phase, own.duration_s, quantile_cont(d.duration_s, [0.5, 0.1, 0.9, 0.25, 0.75]) AS usual_s,
               count(*) - 1 AS others, count(*) FILTER (d.duration_s < own.duration_s) AS longer,
               count(*) FILTER (d.duration_s > own.duration_s) AS shorter
        FROM d own JOIN d USING (phase) WHERE own.video_id = 'video05'
        GROUP BY phase, own.duration_s, own.first_start_s ORDER BY own.first_start_s
    """)
    bands = re.findall(r"8 in 10 cases take (.*) to (.*), and half take (.*) to (.*?)\"", markup)
    assert len(expected) == 8
    for (name, own, usual, _, rank), band, row in zip(table_of(markup), bands, expected, strict=True):
        assert name.replace(" ", "").lower() == row["phase"].replace(" ", "").lower()
        assert seconds(own) == row["duration_s"]
        assert [seconds(words) for words in (usual, *band)] == pytest.approx(row["usual_s"], abs=0.5)
        assert rank == f"{rank.split()[0]} than {row[rank.split()[0]]} of {row['others']}"
    tools = sql(
        "SELECT tool, sum(end_s - start_s) AS s FROM tool_labels WHERE video_id = 'video05' GROUP BY 1"
    )
    shown = re.findall(r'lane tool"><span>(.*?)<small>(.*?)</small>', markup)
    assert {name.replace(" ", "").lower(): seconds(words) for name, words in shown} == {
        row["tool"].lower(): row["s"] for row in tools
    }
    assert "Gallbladder retraction took 9 min 30 s, against a usual 1 min 3 s. None of the 63" in text_of(
        markup
    )
    assert "video05" in run(lake, "cohort")


def test_a_predicted_case_says_what_is_unconfirmed_in_plain_words(lake, tmp_path):
    add_cohort(lake, {f"v{n}": timeline(20, 20, 20) for n in range(10)} | {"new": ()})
    answers = {"new": [0] * 5 + [2] * 5 + [1] * 50}
    add_model(lake, "m", answers, phases=PHASES, confidence=0.6)
    lake.labels.correct("d", "new", [Interval(0, 5, "Open")], "someone", lake.labels.version("d", "new"))
    words = text_of(report(lake, tmp_path, "new"))
    for expected in (
        "Partly confirmed by a person",
        "Software recognised 55 s of this timeline",
        "unsure of the phase for 55 s (0:05\N{EN DASH}1:00)",
        "Work followed Close at 0:10. None of the 10 other cases went that way.",
        "Work took 50 s, against a usual 20 s.",
        "those that it is compared with were marked by people",
    ):
        assert expected in words
    assert not re.search("model|split|jaccard", words, re.IGNORECASE)
    assert "nobody has confirmed" not in text_of(report(lake, tmp_path, "v0"))


def test_a_partial_timeline_is_not_compared_and_none_is_refused(lake, tmp_path):
    add_cohort(lake, {f"v{n}": timeline(20, 20, 20) for n in range(10)} | {"half": timeline(9), "none": ()})
    markup = report(lake, tmp_path, "half")
    assert table_of(markup) == [["Open", "9 s"]]
    assert "not compared" in markup and "No phase is given for 51 s" in markup
    with pytest.raises(SurglakeError, match="no timeline yet"):
        report(lake, tmp_path, "none")
    with pytest.raises(UsageError, match="Did you mean 'half'"):
        report(lake, tmp_path, "halv")
    shown = run(lake, "cohort", "--by", "surgeon")
    assert re.search(r"Work +A +5 +20 s", shown) and "Left out: 1 with a partial timeline" in shown
    with pytest.raises(SurglakeError, match="add a column `site`"):
        run(lake, "cohort", "--by", "site")
    lake.save_videos([replace(video, metadata={"date": "03/04/2026"}) for video in lake.videos()])
    with pytest.raises(SurglakeError, match="'03/04/2026', give no certain month"):
        run(lake, "cohort", "--by", "month")


def test_key_frames_pass_over_what_is_hidden(lake, tmp_path):
    add_cohort(lake, {"a": timeline(20, 20, 20)})
    tissue = np.random.default_rng(0).normal((170, 70, 60), 12, (60, 80, 3))
    jpegs = [encoded(tissue, "JPEG")] * 60
    lake.samples.commit(FRAMES, [write(lake, FRAMES, "d", "a", "a", None, range(60), jpeg=jpegs)])
    outside = Interval(0, 20), Interval(29, 32)
    lake.labels.ingest("d", {"a": Labels(timeline(20, 20, 20), out_of_body=outside)})

    def captions(markup):
        return [text_of(caption) for caption in re.findall("<figcaption.*?</figcaption>", markup)]

    markup = report(lake, tmp_path, "a")
    assert captions(markup) == ["Work 0:27", "Close 0:50"]
    assert "outside the body for 23 s" in markup
    picture = Image.open(io.BytesIO(base64.b64decode(re.search(r"jpeg;base64,([^\"]+)", markup)[1])))
    assert np.asarray(picture).mean(axis=(0, 1)) == pytest.approx((170, 70, 60), abs=20)
    revealed = report(lake, tmp_path, "a", "--reveal")
    assert captions(revealed) == ["Open 0:10", "Work 0:30", "Close 0:50"] and "may identify" in revealed


def test_the_page_gives_the_same_report_and_names_stay_text(lake, tmp_path, monkeypatch):
    name, phases = f'../Zoë "{HOSTILE}', [HOSTILE, "{{ 7 * 7 }}", "Close"]
    add_cohort(lake, {name: ()}, phases=phases)
    add_model(lake, "m", {name: switching_at(20, 40)}, phases=phases)
    monkeypatch.chdir(tmp_path)
    run(lake, "report", name)
    [file] = tmp_path.glob("report_Zoë*.html")
    assert HOSTILE not in file.read_text() and f"{HOSTILE} 20 s {{{{ 7 * 7 }}}} 20 s" in text_of(
        file.read_text()
    )

    client = page_client(lake)
    response = client.get("report", params={"dataset": "d", "video": name})
    assert response.text == file.read_text()
    assert response.headers["Content-Disposition"].startswith("attachment; filename*=UTF-8''report_Zo%C3%AB")
    assert client.get("report", params={"dataset": "d", "video": "other"}).status_code == 404
    assert client.get("cohort", params={"dataset": "d"}).json()["cases"] == {"predictions": 1}
    assert lake.sql("SELECT action, video_id FROM accesses").to_pylist() == [
        {"action": "downloaded", "video_id": name}
    ]
