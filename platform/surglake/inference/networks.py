"""A phase model's temporal network, built from its manifest."""

from typing import Any

from surglake.models.lstm import Recurrent
from surglake.models.tcn import Tcn
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.temporal import LstmSettings, TcnSettings


def build_temporal(manifest: Manifest) -> Any:
    """Untrained. Every kind has `forward` for a whole video, and `initial_state` and `step` for streams."""
    if manifest.kind == "gcn":
        from surglake.inference.graph_network import build_graph_network

        return build_graph_network(manifest)
    shape = manifest.network["width"], len(manifest.phases)
    if manifest.kind == "lstm":
        lstm = LstmSettings(**manifest.settings)
        return Recurrent(*shape, lstm.cell, lstm.hidden, lstm.layers, lstm.dropout, lstm.offline)
    tcn = TcnSettings(**manifest.settings)
    return Tcn(*shape, tcn.stages, tcn.layers, tcn.maps, tcn.dropout, tcn.offline)
