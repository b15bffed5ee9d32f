import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from surglake_cli import options
from surglake_cli.flags import with_flags
from surglake_cli.output import emit, exit_if_failed, next_step
from surglake_cli.service import live_version
from surglake_schemas.errors import UsageError

if TYPE_CHECKING:
    from surglake.tuning.ablation import Ablation, RowResult
    from surglake_jobs.tune import Tuned

_SHOWN_TRIALS = 10


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Step by step")(tune)


def tune(
    kind: Annotated[str, typer.Argument(help="backbone, tcn, lstm, segmenter, gcn, or a plug-in's kind.")],
    name: Annotated[str | None, typer.Option(help="The winner's name. Default: KIND-tuned.")] = None,
    dataset: options.DatasetName = None,
    space: Annotated[Path | None, typer.Option(help="A TOML search space. Each kind has a default.")] = None,
    trials: Annotated[int, typer.Option(min=1, max=9999, help="In all, with those of earlier calls.")] = 20,
    parallel: Annotated[int | None, typer.Option(min=1, help="At most this many trials at once.")] = None,
    min_epochs: Annotated[
        int | None, typer.Option(min=1, help="Stop no trial sooner. Default: a ninth of its epochs.")
    ] = None,
    table: Annotated[
        Literal["tecno-1", "tecno-2", "dsg-2", "dsg-3", "dsg-4"] | None,
        typer.Option(help="Rebuild a paper's ablation table in place of a search."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="With --table: runs of each row.")] = 1,
    preset: Annotated[
        str | None, typer.Option(help="Where to start. With --table, the default is the paper's recipe.")
    ] = None,
    backbone: Annotated[str | None, typer.Option(help="As for `train`.")] = None,
    segmenter: Annotated[
        list[str] | None, typer.Option(help="As for `train`. With --table, one for each architecture.")
    ] = None,
    input_: Annotated[
        Literal["features", "tools", "fused"] | None, typer.Option("--input", help="As for `train`.")
    ] = None,
    seed: options.Seed = None,
    workers: options.Workers = 1,
    device: options.Device = "auto",
    config: options.ConfigFile = None,
    pairs: options.SetPairs = None,
    lake: options.LakeUri = options.DEFAULT_LAKE,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Search for the best settings on validation, or rebuild a paper's table. A rerun continues."""
    from surglake.training.plan import Request
    from surglake_cli.lakes import existing_lake
    from surglake_schemas.settings.base import given, merge, read_overrides

    opened = existing_lake(lake)
    dataset = opened.dataset(dataset).dataset
    overrides = read_overrides(config, pairs or ())
    if table is not None:
        from surglake.tuning.ablation import Ablation
        from surglake.tuning.tables import PAPER_TABLES
        from surglake_jobs.ablate import ablate

        if PAPER_TABLES[table].kind != kind:
            raise UsageError(f"That table is `surglake tune {PAPER_TABLES[table].kind} --table {table}`")
        for_sweeps = {"space": space, "parallel": parallel, "min-epochs": min_epochs}
        if unused := given(**for_sweeps, backbone=backbone, input=input_, seed=seed):
            raise UsageError(f"--{next(iter(unused))} does not go with --table, which fixes its own rows")
        job = Ablation(
            PAPER_TABLES[table], dataset, name or "paper", preset, overrides, segmenter or (), seeds
        )
        outcomes = ablate(opened, job, workers)
        _show_table(job, outcomes, as_json)
        next_step(lake, "models")
        exit_if_failed({outcome.row: outcome.error for outcome in outcomes if outcome.error})
        return

    from surglake.kinds import find_kind
    from surglake_jobs.tune import tune as run

    if seeds > 1 or len(segmenter or ()) > 1:
        raise UsageError("Several seeds or segmenters go only with --table")
    parents: dict[Any, str] = given(backbone=backbone, segmenter=segmenter[0] if segmenter else None)
    overrides = merge(overrides, given(seed=seed, input=input_, architecture=parents.pop(kind, None)))
    request = Request(kind, dataset, name or f"{kind}-tuned", preset or "default", overrides, parents)
    values = read_overrides(space) if space else find_kind(kind).default_space()
    tuned = run(opened, request, values, trials, workers, parallel, min_epochs)
    _show_sweep(tuned, *live_version(opened, tuned.model), as_json)
    product = {"backbone": "features", "segmenter": "graphs"}.get(tuned.model.manifest.role)
    following = ["extract", product, "--dataset", dataset, "--model"] if product else ["evaluate"]
    next_step(lake, *following, tuned.model.id)
    exit_if_failed({f"trial {t.trial}": t.error for t in tuned.sweep.trials.values() if t.error})


def _show_sweep(tuned: "Tuned", live: str | None, in_service: str, as_json: bool) -> None:
    ranked = sorted(tuned.sweep.trials.values(), key=lambda t: (t.status != "finished", -(t.val_score or 0)))
    rows = [
        {"trial": t.trial, "status": t.status, "epochs": len(t.val_curve), "val_score": t.val_score}
        for t in ranked
    ]
    result = {
        "sweep": tuned.sweep.name,
        "model": tuned.model.id,
        "live": live,
        "offline": tuned.model.manifest.offline,
        "val_score": tuned.winner.val_score,
        "settings": tuned.winner.settings,
        "curves": str(tuned.sweep.curves),
        "trials": [
            {**row, "settings": t.settings, "error": t.error} for row, t in zip(rows, ranked, strict=True)
        ],
    }
    emit(
        result,
        as_json,
        [{**row, **trial.settings} for row, trial in zip(rows[:_SHOWN_TRIALS], ranked, strict=False)],
        f"\n{tuned.model.id} is trial {tuned.winner.trial}, the best of {len(rows)} on validation. "
        "Trial 0000 is the preset, unchanged",
        "It is offline: it looks at later frames" if tuned.model.manifest.offline else "",
        in_service,
    )
    print(f"Curves for TensorBoard: {tuned.sweep.curves}", file=sys.stderr)


def _show_table(job: "Ablation", outcomes: list["RowResult"], as_json: bool) -> None:
    def per_cent(value: float | None, sd: float | None = None) -> str:
        return "-" if value is None else f"{100 * value:.2f}" + ("" if sd is None else f" ± {100 * sd:.2f}")

    table = job.table
    rows = [
        {
            "row": outcome.row,
            **{
                metric: per_cent(outcome.ours.get(metric), outcome.seed_sd.get(metric))
                for metric in table.metrics
            },
            **{f"published {metric}": per_cent(value) for metric, value in outcome.published.items()},
            "": with_flags(outcome.note),
        }
        for outcome in outcomes
    ]
    about = {"table": table.title, "dataset": job.dataset, "published_on": table.data, "protocol": "strict"}
    emit(
        {**about, "rows": list(map(asdict, outcomes))},
        as_json,
        f"{table.title}\n",
        rows,
        f"\nIn per cent. Ours: the test split of {job.dataset}, protocol strict, seeds: {job.seeds}. "
        f"Published: {table.data}.\nThey compare only on the whole of that dataset, with the paper's recipe",
    )
