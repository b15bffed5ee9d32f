"""A phase model's temporal network, built from its manifest."""

from typing import Any

from surglake.models.temporal.context import NoContext, RunningCentre, SignalHistory, SpottedTools
from surglake.models.temporal.ensemble import Ensemble
from surglake.models.temporal.lstm import Recurrent
from surglake.models.temporal.tcn import Tcn
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.temporal import TEMPORAL_SETTINGS, LstmSettings, TcnSettings


def build_temporal(manifest: Manifest) -> Any:
    """Untrained. Every kind has `forward` for a whole video, and `initial_state` and `step` for streams."""
    if manifest.kind == "gcn":
        from surglake.inference.graph_network import build_graph_network

        return build_graph_network(manifest)
    settings = TEMPORAL_SETTINGS[manifest.kind](**manifest.settings)
    width, phase_count = manifest.network["width"], len(manifest.phases)
    context: NoContext | SignalHistory | RunningCentre | SpottedTools = NoContext(width)
    if settings.context and (tool_count := manifest.network.get("spotted_tools")):
        context = SpottedTools(width, tool_count, settings.offline)
    elif settings.context:
        context = (SignalHistory if settings.input == "tools" else RunningCentre)(width, settings.offline)
    members = [_member(settings, context.out_width, phase_count) for _ in range(manifest.network["members"])]
    return Ensemble(context, members, phase_count)


def _member(s: TcnSettings | LstmSettings, width: int, phase_count: int) -> Tcn | Recurrent:
    if isinstance(s, LstmSettings):
        return Recurrent(width, phase_count, s.cell, s.hidden, s.layers, s.dropout, s.offline)
    return Tcn(width, phase_count, s.stages, s.layers, s.maps, s.dropout, s.offline)
