"""The tutorial as a new user would follow it, then the manual's examples on the lake that it leaves."""

import re
import shlex
import shutil
import subprocess

import pytest
from PIL import Image

from surglake import Lake
from tests.isolation import isolated, outside_attempts
from tests.local_server import local_server
from tests.manual import PAGES, ROOT, examples

TUTORIAL = ROOT / "docs/tutorial.md"
[STREAM] = [step for step in examples(TUTORIAL, "sh") if step.note == "needs a server"]
STEPS = [step for step in examples(TUTORIAL, "sh") if step != STREAM]
QUERIES = [query for page in PAGES for query in examples(page, "sql")]
DEFAULT_SERVER = "http://127.0.0.1:8000"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the tutorial was followed. Step n left its output in `n.out` and `n.err`."""
    folder = tmp_path_factory.mktemp("tutorial")
    script = ""
    for n, step in enumerate(STEPS):
        run = f"( {step.code} ) >{n}.out 2>{n}.err"
        script += f"{'! ' if step.note == 'fails' else ''}{run} || {{ cat {n}.err; exit 1; }}\n"
    command, options = isolated(["sh", "-c", script], folder)
    done = subprocess.run(command, **options, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def assert_shows(printed, shown):
    """Each line that the page shows was printed, in that order. Figures depend on the hardware."""

    def form(text):
        masked = re.sub(r"[-+]?\d+(\.\d+)?(e-\d+)?", "0", re.sub(r"--+", "--", text))
        return [" ".join(line.split()) for line in masked.splitlines() if line not in ("", "...")]

    remaining = iter(form(printed))
    assert [line for line in form(shown) if line not in remaining] == [], printed


@pytest.mark.parametrize("n", range(len(STEPS)), ids=[step.place for step in STEPS])
def test_each_step_prints_what_the_tutorial_shows(folder, n):
    printed = (folder / f"{n}.out").read_text() + (folder / f"{n}.err").read_text()
    assert "Traceback" not in printed
    assert_shows(printed, STEPS[n].shown)


def test_the_tutorials_stream_is_answered(folder, surglake):
    with local_server(Lake(folder / "lake")) as url:
        done = surglake(*shlex.split(STREAM.code)[1:], "--server", url, "--speed", 0, cwd=folder)
    assert_shows(done.stdout, STREAM.shown)


def test_the_tutorial_writes_its_files(folder):
    assert len((folder / "phases.csv").read_text().splitlines()) > 80
    assert Image.open(folder / "why.png").width > 300


def test_the_tutorial_calls_nobody_and_the_demo_keeps_quiet(folder):
    assert outside_attempts(folder) == {}
    assert not any((folder / "home" / name).exists() for name in ("ray_bootstrap_config.yaml", ".ray"))
    logged = (folder / "0.err").read_text().splitlines()
    assert [line for line in logged if "%" not in line and not line.startswith("Next:")] == []


def test_both_methods_learn_the_phantom_and_a_second_demo_makes_nothing_new(folder, surglake):
    results = surglake("demo", "--json", cwd=folder)["results"]
    assert [result["model"] for result in results] == ["demo@1", "demo-graph@1"]
    assert all(result["summary"]["accuracy"] > 0.9 for result in results)
    assert {model["version"] for model in surglake("models", "--json", cwd=folder)} == {1}
    assert surglake("status", "--json", cwd=folder)["next"] == ["serve"]


def test_the_readmes_first_commands_are_the_tutorials():
    [block] = [block.code for block in examples(ROOT / "README.md", "sh") if "activate" in block.code]
    commands = [line.partition("#")[0].strip() for line in block.splitlines()]
    assert set(commands) <= set(TUTORIAL.read_text().splitlines())


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.place)
def test_each_query_finds_rows(folder, query):
    assert Lake(folder / "lake").sql(query.code).num_rows or query.note == "may be empty"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(folder, page, tmp_path, monkeypatch):
    lake = Lake(shutil.copytree(folder / "lake", tmp_path / "lake"))
    monkeypatch.chdir(tmp_path)
    blocks, variables = examples(page, "python"), {"__name__": "__main__"}
    with local_server(lake) as url:
        for block in blocks:
            exec(compile(block.code.replace(DEFAULT_SERVER, url), block.place, "exec"), variables)
