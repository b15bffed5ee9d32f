"""The commands as Python functions, and the words that each reader is told."""

import ast
import inspect
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import typer.main
from typer.testing import CliRunner

import surglake
from surglake.phantom import write_phantom
from surglake_cli import app as command_line
from surglake_cli.flags import with_flags
from surglake_jobs import train as train_job
from surglake_schemas.errors import UsageError

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(command_line.app).commands
SMALL = {"backbone": {"epochs": 0, "size_px": 32}, "tcn.epochs": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_phantom(tmp_path_factory.mktemp("source") / "eyes", 4, 16, size=(64, 48), fps=1)


@pytest.fixture(autouse=True)
def in_a_notebook(tmp_path, monkeypatch):
    """In an empty folder. Training runs here, as Ray has a test of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SURGLAKE_LAKE", raising=False)
    monkeypatch.setattr(train_job, "on_ray", lambda run, workers: run.work(0, 1, "cpu", None))


def test_importing_the_package_loads_nothing_heavy():
    heavy = "{'torch', 'ray', 'numpy', 'pyarrow', 'pydantic', 'surglake_jobs'}"
    program = f"import sys, surglake; assert 'fit' in dir(surglake); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["ingest", "fit", "train", "extract", "evaluate"])
def test_a_function_has_the_options_of_its_command(name):
    flags = {parameter.opts[0].lstrip("-").replace("-", "_").lower() for parameter in COMMANDS[name].params}
    options = {"settings" if flag == "set" else flag for flag in flags} - {"json", "verbose"}
    assert options == set(inspect.signature(getattr(surglake, name)).parameters) - {"allow_failures"}


def test_fit_and_the_single_steps_give_one_model(folder):
    fitted = surglake.fit(folder, name="m", preset="tiny", settings=SMALL, lake="whole")
    assert (fitted.model, len(fitted.ingested.added), fitted.failures) == ("m@1", 4, [])
    assert Path(fitted.evaluation.html).exists() and "m@1: accuracy" in repr(fitted)

    assert surglake.ingest(str(folder), dry_run=True).added and not Path("lake/videos").exists()
    assert surglake.ingest(str(folder)).added == fitted.ingested.added
    surglake.train("backbone", name="b", preset="tiny", settings=SMALL["backbone"])
    Path("tcn.toml").write_text("epochs = 9")
    trained = surglake.train("tcn", name="m", preset="tiny", config="tcn.toml", settings={"epochs": 2})
    assert trained.manifest.settings["epochs"] == 2
    scores = surglake.evaluate("m", out="scores.csv")
    assert scores.summary == pytest.approx(fitted.evaluation.summary)
    assert scores.files == [str(Path("scores.csv").absolute())]
    assert surglake.extract("features").tables[0].computed == []

    def command(*words):
        done = CliRunner().invoke(command_line.app, [*words, "--json"], catch_exceptions=False)
        return json.loads(done.stdout)

    pairs = ["--set=backbone.epochs=0", "--set=backbone.size_px=32", "--set=tcn.epochs=2"]
    printed = command("fit", str(folder), "--name=m", "--preset=tiny", "--lake=whole", *pairs)
    assert (printed["model"], printed["summary"]) == ("m@1", fitted.evaluation.summary)
    assert command("train", "tcn", "--name=m", "--preset=tiny", "--set=epochs=2")["live"] == "m@1"
    assert len(command("extract", "features")["unchanged"]) == 4
    assert command("status", "--lake=whole")["next"] == ["serve"]

    state, environment = torch.get_rng_state(), dict(os.environ)
    again = surglake.fit(folder, name="m", preset="tiny", settings=SMALL, lake="whole", device="cpu")
    assert (again.model, again.ingested.added) == ("m@1", [])
    assert torch.equal(state, torch.get_rng_state()) and environment == dict(os.environ)


def test_a_failed_video_raises_once_the_others_are_loaded(folder):
    source = shutil.copytree(folder, "eyes")
    Path(source, "videos/broken.mp4").write_text("not a video")
    with pytest.raises(surglake.VideosFailed, match="broken") as raised:
        surglake.ingest(source)
    assert len(raised.value.report.added) == len(surglake.Lake().videos()) == 4
    assert list(surglake.ingest(source, allow_failures=True).failed) == ["broken"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: surglake.ingest(f, fps=0), "fps = 0"),
        (lambda f: surglake.ingest(f, settings=["fps=1"]), "must be a dict"),
        (lambda f: surglake.fit(f, name="m", settings={"epochs": 1}), "tcn.epochs"),
        (lambda f: surglake.fit(f, name="m", method="magic"), "magic"),
        (lambda f: surglake.fit(f, name="m", workers=0), "at least 1"),
        (lambda f: surglake.fit(f, name="m", device="tpu"), "no device 'tpu'"),
        (lambda f: surglake.extract("colours"), "features, masks, graphs"),
        (lambda f: surglake.evaluate(), "Name a model"),
        (lambda f: surglake.evaluate("m", fps=5), "option `fps` goes only with"),
        (lambda f: surglake.evaluate("m", fps=0), "option `fps` goes only with"),
        (lambda f: surglake.evaluate([[], "m"]), "seeds is empty"),
    ],
)
def test_a_mistake_is_refused_before_any_work(folder, call, message):
    with pytest.raises(UsageError, match=message):
        call(folder)
    assert not Path("lake").exists()


def library_texts():
    """Each string but docstrings and lists of a command's arguments, with `{}` for what is filled in."""
    for package in ("platform", "schemas", "jobs/surglake_jobs", "serving"):
        for path in (ROOT / package).rglob("*.py"):
            nodes = [ast.parse(path.read_text())]
            while nodes:
                node = nodes.pop()
                if isinstance(node, ast.JoinedStr):
                    yield (
                        path.name,
                        "".join(p.value if isinstance(p, ast.Constant) else "{}" for p in node.values),
                    )
                elif isinstance(node, ast.Constant):
                    yield path.name, str(node.value)
                else:
                    skipped = ast.Constant if isinstance(node, ast.Expr | ast.List) else ()
                    nodes += [
                        child
                        for child in ast.iter_child_nodes(node)
                        if not isinstance(child, skipped)
                        or (" " in str(child.value) and isinstance(node, ast.List))
                    ]


def all_flags(commands):
    for command in commands.values():
        yield from (flag for parameter in command.params for flag in parameter.opts if flag.startswith("--"))
        yield from all_flags(getattr(command, "commands", {}))


def test_the_library_names_no_flag_and_every_option_that_it_names_is_one():
    """A whole command in backticks may have flags: it can be pasted into a shell."""
    flags, texts = set(all_flags(COMMANDS)), list(library_texts())

    def named(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", re.sub(r"`surglake [^`]*(`|$)", "", text)))

    stored_author = "ingest --replace"
    assert [(file, text) for file, text in texts if named(text) & flags and text != stored_author] == []
    printed = {flag for _, text in texts for flag in named(with_flags(text)) - named(text)}
    assert len(printed) > 10 and printed <= flags


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        ("give the option `source_fps=25`.", "give --source-fps 25."),
        (
            "The option `settings` goes only with the option `predictions`",
            "--set goes only with --predictions",
        ),
        ("the setting `only_rows.by=Dr A`", "--set 'only_rows.by=Dr A'"),
        ("the option `replace=$(a)`", "--replace '$(a)'"),
        ("the setting `epochs` is too low", "the setting `epochs` is too low"),
    ],
)
def test_the_command_line_prints_options_as_flags(message, printed):
    assert with_flags(message) == printed


def test_one_error_speaks_to_each_reader(lake, monkeypatch, capsys):
    from tests.scored_lake import add_videos

    for name in ("d", "e"):
        add_videos(lake, {"a": "train"}, name, length=2)
    with pytest.raises(UsageError, match="Give the option `dataset`"):
        surglake.train("tcn", name="m", lake=lake)
    logger = logging.getLogger("surglake")
    for name, value in (("handlers", []), ("propagate", True), ("level", logger.level)):
        monkeypatch.setattr(logger, name, value)
    monkeypatch.setattr(sys, "argv", ["surglake", "train", "tcn", "--name=m"])
    with pytest.raises(SystemExit, match="2"):
        command_line.main()
    assert capsys.readouterr().err == "Error: Give --dataset (datasets: d, e)\n"


def test_a_model_like_another_keeps_what_its_preset_left_off(folder):
    surglake.ingest(folder)
    surglake.train("backbone", name="b", preset="tiny", settings=SMALL["backbone"])
    paper = surglake.train("tcn", name="m", preset="tecno", settings={"epochs": 1}).manifest
    again = surglake.train("tcn", name="n", like="m").manifest
    assert again.settings == paper.settings and "judge" not in again.network
