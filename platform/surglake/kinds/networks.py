"""A model's whole network, built from its manifest: its kind's part, and what its task puts around that."""

from typing import Any

from surglake.kinds.registry import kind_of
from surglake.models.backbones import Backbone
from surglake.models.footage import FootageJudge
from surglake.models.protocols import Encoder
from surglake.models.temporal.context import NoContext, RunningCentre, SignalHistory, SpottedTools
from surglake.models.temporal.ensemble import Ensemble
from surglake.models.temporal.gaps import Gaps
from surglake.models.temporal.graph_network import GraphEnsemble
from surglake.models.temporal.order_filter import OrderFilter
from surglake.models.temporal.remaining import RemainingTime
from surglake_schemas.manifest import Manifest
from surglake_schemas.settings.temporal import TemporalSettings


def build_network(manifest: Manifest, pretrained: bool = False) -> Any:
    """An `Ensemble` for a phase model, a `Backbone` for an encoder, or a segmenter.

    It is untrained. With `pretrained`, an image network starts from the weights that its settings name.
    """
    kind = kind_of(manifest)
    settings, phase_count = kind.settings(**manifest.settings), len(manifest.phases)
    match kind.task:
        case "temporal":
            context: Any = _context(manifest, settings)
            if settings.reads_gaps:
                context = Gaps(context)
            count = manifest.network["members"]
            members = [kind.build(settings, context.out_width, phase_count) for _ in range(count)]
            has_remaining = manifest.network.get("remaining")
            remaining = RemainingTime(phase_count, manifest.sampling.fps) if has_remaining else None
            filtered = members if manifest.network.get("order_filters") else ()
            filters = [OrderFilter(manifest.network["width"], phase_count) for _ in filtered]
            return Ensemble(context, members, phase_count, _judge(manifest), remaining, filters)
        case "graph":
            shape = len(manifest.classes), manifest.network["embedding_width"], phase_count
            count = manifest.network.get("members", 1)
            members = [kind.build(settings, *shape, manifest.sampling.fps) for _ in range(count)]
            context = NoContext(members[0].builder.descriptor_width)
            return GraphEnsemble(context, members, phase_count, _judge(manifest))
        case "encoder":
            return build_backbone(manifest, kind.build(settings, pretrained))
        case "segmenter":
            size = manifest.network["height_px"], manifest.network["width_px"]
            return kind.build(settings, len(manifest.classes), pretrained, size)


def build_backbone(manifest: Manifest, encoder: Encoder) -> Backbone:
    tool_count = len(manifest.tools) if manifest.settings["tool_head"] else 0
    return Backbone(encoder, len(manifest.phases), tool_count, manifest.spots_tools)


def _judge(manifest: Manifest) -> FootageJudge | None:
    described = manifest.network.get("judge")
    return FootageJudge(range(*described["columns"]), manifest.sampling.fps) if described else None


def _context(
    manifest: Manifest, settings: TemporalSettings
) -> NoContext | SignalHistory | RunningCentre | SpottedTools:
    width = manifest.network["width"]
    if not settings.context:
        return NoContext(width)
    if tool_count := manifest.network.get("spotted_tools"):
        return SpottedTools(width, tool_count, settings.offline)
    return (SignalHistory if settings.input == "tools" else RunningCentre)(width, settings.offline)
