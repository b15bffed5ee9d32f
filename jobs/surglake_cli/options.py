"""Options that several commands share."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from surglake.devices import AUTO, DEVICE_VARIABLE, ask_for_device


def _set_verbose(verbose: bool) -> bool:
    if verbose:
        logging.getLogger("surglake").setLevel(logging.DEBUG)
    return verbose


def _set_device(name: str) -> str:
    if name == AUTO:  # It needs no check, and `stream` and `predict` start sooner without the import.
        ask_for_device(name)
    else:
        from surglake_jobs.gpus import use_device

        use_device(name)
    return name


DEFAULT_LAKE = "lake"

LakeUri = Annotated[
    str, typer.Option("--lake", envvar="SURGLAKE_LAKE", help="A folder, or s3://bucket/prefix.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", callback=_set_verbose, help="Show Ray's logs and tracebacks.")
]
DatasetName = Annotated[str | None, typer.Option("--dataset", help="Needed if the lake holds several.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
SetPairs = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Preset = Annotated[str, typer.Option("--preset", help="default, tiny, or a paper's recipe: tecno, dsg.")]
Seed = Annotated[int | None, typer.Option("--seed", help="Seeds weights, order and augmentation.")]
Pool = Annotated[
    list[str] | None,
    typer.Option("--pool", metavar="DATASET", help="Learn from this dataset of the lake too. Repeatable."),
]
StartFrom = Annotated[
    str | None, typer.Option("--start-from", metavar="MODEL", help="Begin with this model's weights.")
]
Workers = Annotated[
    int, typer.Option("--workers", min=1, help="Data-parallel workers, one GPU each if there are any.")
]
Device = Annotated[
    str,
    typer.Option(
        "--device",
        envvar=DEVICE_VARIABLE,
        callback=_set_device,
        help="cpu, cuda or cuda:N. auto takes a GPU if one works, and else the CPU.",
    ),
]
ModelName = Annotated[
    str, typer.Option("--name", help="The model's name. Training again adds a version, not yet live.")
]
Offline = Annotated[
    bool, typer.Option("--offline", help="For archives: the model may look ahead, and cannot stream.")
]
Reveal = Annotated[
    bool,
    typer.Option("--reveal", help="Show out-of-body frames, and what surrounds the picture."),
]
NeutralIds = Annotated[
    str | None,
    typer.Option(metavar="KEY.csv", help="Store random ids for files and patients, with their key here."),
]
KeepColumn = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Store this column of videos.csv, though it may identify a patient."),
]
