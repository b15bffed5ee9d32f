"""Labels in from annotation tools, and out again."""

import json
import os
import random
from itertools import combinations, count, pairwise
from xml.etree import ElementTree

import pytest
from sklearn.metrics import cohen_kappa_score
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.ingestion.label_import import import_labels
from surglake.lake import Lake
from surglake.readers import read_labels
from surglake.reporting.label_export import export_labels
from surglake.reporting.label_formats import FORMATS
from surglake.scoring.agreement import agreement
from surglake.storage import Location
from surglake_cli.app import app
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import ACCESS_LOG, TABLES
from tests.numbered_videos import write_video
from tests.scored_lake import HOSTILE, PHASES, add_videos

TRUTH = [(1, 4, "Open"), (4, 9, "Cut"), (10, 12, "Close")]
FPS = 5


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "v.mp4", 12 * FPS, FPS)


@pytest.fixture
def folder(tmp_path, video):
    (tmp_path / "in").mkdir()
    os.link(video, tmp_path / "in/op 7.mp4")
    return tmp_path / "in"


@pytest.fixture
def read(folder):
    def read(name, text, **settings):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(Location.of(folder), IngestSettings(**settings), predictions=False)

    return read


def rounded(intervals):
    return [(round(start_s, 6), round(end_s, 6), name) for start_s, end_s, name, _ in intervals]


def phases(found):
    return rounded(found.videos["op 7"].labels.phases)


def anvil(segments=TRUTH, coder="Ann"):
    elements = "".join(
        f'<el start="{a}" end="{b}"><attribute name="step">{name}</attribute></el>' for a, b, name in segments
    )
    head = f'<head><video src="C:\\cases\\op 7.mp4"/><info key="coder">{coder}</info></head>'
    return (
        f'<annotation>{head}<body><track name="steps" type="primary">{elements}</track></body></annotation>'
    )


def elan(tiers, origin_ms=0):
    slots, bodies, ids = [], [], count()
    for title, segments in tiers.items():
        annotations = ""
        for start_s, end_s, name in segments:
            n = next(ids)
            slots += [(f"s{n}", start_s * 1000 - origin_ms), (f"e{n}", end_s * 1000 - origin_ms)]
            annotations += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="s{n}" '
                f'TIME_SLOT_REF2="e{n}"><ANNOTATION_VALUE>{name}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION>'
                "</ANNOTATION>"
            )
        bodies.append(f'<TIER TIER_ID="{title}">{annotations}</TIER>')
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="{slot}" TIME_VALUE="{ms}"/>' for slot, ms in slots)
    media = f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///Users/a/op%207.mp4" TIME_ORIGIN="{origin_ms}"/>'
    body = f"<HEADER>{media}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{''.join(bodies)}"
    return f"<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>"


def cvat(segments=TRUTH, step=1):
    tags = {frame: "" for a, b, _ in segments for frame in range(round(a * FPS), round(b * FPS), step)}
    for a, b, name in segments:
        for frame in range(round(a * FPS), round(b * FPS), step):
            tags[frame] += f'<tag label="{name}" source="manual"/>'
    images = "".join(f'<image id="{n}" name="frame_{n:06}">{held}</image>' for n, held in tags.items())
    task = f"<stop_frame>59</stop_frame><frame_filter>step={step}</frame_filter><source>op 7.mp4</source>"
    return f"<annotations><version>1.1</version><meta><task>{task}</task></meta>{images}</annotations>"


def ranges(segments, fps):
    return [
        {"ranges": [{"start": round(a * fps) + 1, "end": round(b * fps)}], "timelinelabels": [name]}
        for a, b, name in segments
    ]


def label_studio(fps=24, shows_rate=True, **marks):
    values = [*ranges(TRUTH, fps), {"sequence": [], "framesCount": 12 * fps, "duration": 12.01 * shows_rate}]
    results = [{"from_name": "p", "type": "timelinelabels", "value": value, **marks} for value in values]
    annotations = [{"completed_by": 1, "result": results}, {"completed_by": 2, "was_cancelled": True}]
    return json.dumps([{"data": {"video": "/data/upload/3/0a1b2c3d-op_7.mp4"}, "annotations": annotations}])


EVENTS = [
    (t + 2, name, status)
    for a, b, name in TRUTH
    for t, status in ((a, "START"), (b - 0.001 * (b == 4), "STOP"))
]
BORIS_PROJECT = {
    "behaviors_conf": {name: {"type": "State event", "code": name} for *_, name in TRUTH},
    "observations": {
        "o": {
            "file": {"1": ["/v/op 7.mp4"]},
            "time offset": 2,
            "events": [[t, "", n, "", ""] for t, n, _ in EVENTS],
        }
    },
}
EXPORTS = {
    "a.anvil": anvil(),
    "utf16.anvil": f'<?xml version="1.0" encoding="UTF-16"?>{anvil()}'.encode("utf-16"),
    "a.eaf": elan({"Phases": TRUTH, "notes": [(0, 12, "smoke")]}, origin_ms=500),
    "annotations.xml": cvat(),
    "sampled.xml": cvat(step=FPS),
    "project-1.json": label_studio(),
    "min.json": json.dumps(
        [{"video": "s3://b/op%207.mp4", "fps": 30, "annotator": 1, "p": ranges(TRUTH, 30)}]
    ),
    "a.boris": json.dumps(BORIS_PROJECT),
    "aggregated.csv": "Observation id,Media file,Start time,Subject,Behavior,Behavior type,"
    + "Start (s),Stop (s)\n"
    + "".join(f"o,T:/op 7.mp4,2000-01-01,No focal subject,{name},STATE,{a},{b}\n" for a, b, name in TRUTH),
    "tabular.tsv": "Observation id\tSource\tTime offset (s)\tSubject\tBehavior\tBehavior type\tTime\n"
    + "".join(f"o\tplayer #1:/v/op 7.mp4\t2.0\t\t{name}\t{status}\t{t}\n" for t, name, status in EVENTS),
    "older.csv": "Observation id,o,,,\nTime offset (s),2.0,,,\nTime,Media file path,Subject,Behavior,Status\n"
    + "".join(f"{t},op 7.mp4,,{name},{status}\n" for t, name, status in EVENTS),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_tool_gives_the_same_phases(read, name):
    assert phases(read(name, EXPORTS[name])) == TRUTH


def test_label_studios_rate_is_never_guessed(read):
    with pytest.raises(SurglakeError, match="source_fps=24"):
        read("p.json", label_studio(30, shows_rate=False))
    assert phases(read("p.json", label_studio(30, shows_rate=False), source_fps=30)) == TRUTH
    with pytest.raises(SurglakeError, match="count at 24 fps, and not at 25"):
        read("p.json", label_studio(), source_fps=25)


def test_a_tools_own_predictions_stay_unconfirmed(read):
    text = label_studio(origin="prediction")
    assert not read("p.json", text).videos["op 7"].labels.confirmed.phases
    assert (
        rounded(read("p.json", text, accept_predictions=True).videos["op 7"].labels.confirmed.phases) == TRUTH
    )


def test_one_of_several_tiers_must_be_named(read):
    text = elan({"A": TRUTH, "B": [(0, 12, "Hook")], "Out of body": [(0, 1, "x")]})
    with pytest.raises(SurglakeError, match="label_track=A"):
        read("a.eaf", text)
    found = read("a.eaf", text, label_track="a")
    assert phases(found) == TRUTH and rounded(found.videos["op 7"].labels.out_of_body) == [(0, 1, "")]


def test_a_stretch_with_two_phases_gets_none(read):
    found = read("a.anvil", anvil([(1, 4.02, "Open"), (4, 9, "Cut"), (8, 12, "Close")]))
    assert phases(found) == [(1, 4, "Open"), (4, 8, "Cut"), (9, 12, "Close")]
    assert "'Close' and 'Cut' overlap from 8 to 9 s" in found.warnings[0]


def test_single_moments_may_be_starts_or_timestamps(read):
    text = cvat([(a, a + 1 / FPS, name) for a, _, name in TRUTH])
    with pytest.raises(SurglakeError, match="label_points=starts"):
        read("a.xml", text)
    assert phases(read("a.xml", text, label_points="starts")) == [TRUTH[0], (4, 10, "Cut"), TRUTH[2]]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("x.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("x.anvil", "<a>" * 100, "limit"),
        ("op 7.anvil", anvil()[:-30], "not valid XML"),
        ("x.anvil", anvil([(1, "nan", "Open")]), "not a number"),
        ("x.anvil", anvil([(5, 1, "Open")]), "ends before"),
        ("x.anvil", anvil([(1, 500, "Open")]), "end at 500"),
        ("x.anvil", anvil().replace("op 7", "op 8"), "not among the videos"),
        ("x.boris", "[" * 100_000, "not valid JSON"),
        ("x.json", label_studio().replace('"start": 25', '"start": "a"'), "ranges 0 start"),
        ("x.tsv", EXPORTS["tabular.tsv"].rsplit("o\tplayer", 1)[0], "never stops"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_refused_by_name(read, name, text, said):
    with pytest.raises(SurglakeError, match=f"{name}.*{said}"):
        read(name, text)


def test_a_second_annotator_takes_the_truth_away_until_someone_decides(lake, folder):
    def run():
        return ingest(lake, Location.of(folder), "d", IngestSettings())

    (folder / "1.anvil").write_text(anvil())
    assert run().ok and rounded(lake.labels.read("d")["op 7"].phases) == TRUTH
    (folder / "2.anvil").write_text(anvil(TRUTH[:2], "Bob"))
    report = run()
    assert report.updated == ["op 7"] and "adjudicate" in report.warnings[-1] and not lake.labels.read("d")
    lake.annotators.save("d", "op 7", [Interval(0, 3, "Open")], "Bob", 2)
    (folder / "2.anvil").write_text(anvil(TRUTH[:1], "bob"))
    assert "Bob saved here was kept" in run().warnings[0] and run().unchanged == ["op 7"]


def test_cvats_marks_of_out_of_body_join_the_phases_of_a_sheet(lake, folder):
    (folder / "labels.csv").write_text("video,start,end,phase\nop 7,0,12,Open\n")
    (folder / "op 7.xml").write_text(cvat([(2, 3, "Endoscope out of body"), (5, 5.4, "Water flush")]))
    report = ingest(lake, Location.of(folder), "d", IngestSettings())
    labels = lake.labels.read("d")["op 7"]
    assert rounded(labels.out_of_body) == [(2, 3, "")] and rounded(labels.phases) == [(0, 12, "Open")]
    assert "'Water flush' were left out" in report.warnings[0]


def test_an_import_is_a_correction_and_annotators_go_beside_the_truth(lake, folder, tmp_path):
    (folder / "labels.csv").write_text("video,start,end,phase\nop 7,0,12,Open\n")
    ingest(lake, Location.of(folder), "d", IngestSettings())
    sheet = tmp_path / "x.csv"
    sheet.write_text(
        "Case;Start;Phase;Rater\nOP7;0:00;open;A\n;0:04;Cut;\nOP7;0:00;Open;B\n;0:06;Cut;\n".replace(
            "\n;", "\nOP7;"
        )
    )
    assert import_labels(lake, sheet, dry_run=True).changed and not lake.annotators.names("d")
    assert import_labels(lake, sheet).changed == {"op 7": ["annotators"]}
    assert agreement(lake).pairs[0].boundary_median_s == 2
    (tmp_path / "x.eaf").write_text(elan({"phase": TRUTH}))
    assert import_labels(lake, tmp_path / "x.eaf", annotator="Cy").to_compare == ["op 7"]
    assert import_labels(lake, tmp_path / "x.eaf", author="Eve").changed == {"op 7": ["phases"]}
    (folder / "labels.csv").write_text("video,start,end,phase\nop 7,0,11,Open\n")
    ingest(lake, Location.of(folder), "d", IngestSettings())
    assert rounded(lake.labels.read("d")["op 7"].phases) == TRUTH


def random_labels(seed):
    draw = random.Random(seed)
    edges = sorted([0, 60, 7.0001, 7.0002, *(draw.uniform(0, 60) for _ in range(12))])
    segments = [
        Interval(
            a,
            b,
            draw.choice([*PHASES, 'Öffnen, "so"', "Out of body"]),
            draw.choice(["file", "person", "model"]),
        )
        for a, b in pairwise(edges)
        if draw.random() < 0.8
    ]
    return tuple(segments)


@pytest.mark.parametrize("name", FORMATS)
def test_a_round_trip_changes_nothing(lake, tmp_path, name):
    other, ids = Lake(tmp_path / "other"), ["video01", "Fall ä 2", ".b"]
    for each in (lake, other):
        add_videos(each, dict.fromkeys(ids, "train"), truth=())
    lake.labels.overrule("d", "phases", {v: random_labels(n) for n, v in enumerate(ids)}, "Ann")
    if name != "cholec80":
        lake.labels.overrule("d", "out_of_body", {"video01": [Interval(1 / 3, 9.87654)]}, "Ann")
    if name == "csv":
        lake.timestamps.save("d", ".b", [(1 / 7, HOSTILE)], "Ann", 0)
    lake.annotators.load("d", {"video01": {"Bob": random_labels(9)}})
    tables = [table for table in TABLES.values() if table is not ACCESS_LOG]
    before = lake.table_versions(*tables)
    for annotator in (None, "bob"):
        out = tmp_path / f"out {annotator}"
        assert not export_labels(lake, out, format=name, annotator=annotator).warnings
        again, copied = import_labels(lake, out), import_labels(other, out)
        assert not (again.changed or again.failed or again.problems or copied.failed)
    assert lake.table_versions(*tables) == before
    assert other.labels.read("d") == lake.labels.read("d") and other.annotators.read(
        "d"
    ) == lake.annotators.read("d")
    with pytest.raises(UsageError, match="not empty"):
        export_labels(lake, out, format=name)


def test_only_what_was_edited_in_the_tool_becomes_a_persons(lake, tmp_path):
    truth = [
        Interval(0, 1 / 3, "A"),
        Interval(1 / 3, 20, "B", "model"),
        Interval(20, 40, "C"),
        Interval(40, 60, "A"),
    ]
    add_videos(lake, {"a": "test"}, phases=["A", "B", "C"], truth=truth)
    options = ["--lake", lake.root.uri, "--json"]
    assert (
        not CliRunner()
        .invoke(app, ["labels", "export", str(tmp_path / "out"), "--format", "elan", *options])
        .exit_code
    )
    file = tmp_path / "out/a.eaf"
    file.write_text(file.read_text().replace('TIME_VALUE="40000"', 'TIME_VALUE="45500"'))
    run = CliRunner().invoke(app, ["labels", "import", str(file), *options])
    assert json.loads(run.stdout)["changed"] == {"a": ["phases"]}
    edited = [Interval(20, 45.5, "C", "person"), Interval(45.5, 60, "A", "person")]
    assert lake.labels.read("d")["a"] == Labels((*truth[:2], *edited))


def test_agreement_on_the_real_anvil_files_is_scikit_learns(lake, test_data):
    report = ingest(lake, Location.of(test_data / "anvil"), "poem", IngestSettings())
    assert report.ok and len(report.added) == 14
    said = {}
    for file in sorted((test_data / "anvil").iterdir()):
        root = ElementTree.parse(file).getroot()
        segments = [(float(e.get("start")), float(e.get("end")), e[0].text) for e in root.iter("el")]
        said.setdefault(file.stem[:-3], {})[root.findtext("head/info[@key='coder']")] = segments

    def per_second(video, coder):
        length = max(end_s for segments in said[video].values() for _, end_s, _ in segments)
        steps = (
            [name for a, b, name in said[video][coder] if a <= t < b] for t in range(int(-(-length // 1)))
        )
        return [names[0] if len(names) == 1 else "" for names in steps]

    seconds = {
        coder: [step for video in said for step in per_second(video, coder)] for coder in ("DAH", "OM", "tmw")
    }
    found = agreement(lake)
    for pair, coders in zip(found.pairs, combinations(seconds, 2), strict=True):
        one, other = (seconds[coder] for coder in coders)
        assert (pair.a, pair.b, pair.videos) == (*coders, 14)
        assert pair.kappa == pytest.approx(cohen_kappa_score(one, other), abs=1e-12)
        both = [steps for steps in zip(one, other, strict=True) if all(steps)]
        assert pair.kappa_labelled == pytest.approx(cohen_kappa_score(*zip(*both, strict=True)), abs=1e-12)


def test_the_real_cvat_file_marks_sixty_frames_as_out_of_body(lake, test_data):
    assert ingest(lake, Location.of(test_data / "cvat"), "c", IngestSettings(source_fps=25)).ok
    marks = lake.labels.read("c")["160"].out_of_body
    assert [(round(a * 25), round(b * 25)) for a, b, *_ in marks] == [(53, 90), (13826, 13849)]
