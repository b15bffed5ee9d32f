"""A phase model as ONNX files, for a machine that has neither surglake nor torch.

The graphs are traced from the code that `predict` and streams run, so no logic is written a second time.
"""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from surglake.bundle import Bundle
from surglake.inference.loading import with_weights_of
from surglake.inference.recognizer import Recognizer
from surglake.kinds.networks import build_network
from surglake.models.feature_layout import split_features
from surglake.models.protocols import stack_states
from surglake.storage import Location
from surglake.video import finder
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.footage import FOOTAGE, UNFAMILIAR
from surglake_schemas.manifest import INT8

_OPSET = 20
_CHECKED_STEPS = 12
_TOLERANCE = 1e-3
"""Of the largest value in a tensor."""


class _Encoder(nn.Module):
    def __init__(self, backbone: Bundle) -> None:
        super().__init__()
        self.network = with_weights_of(backbone, build_network(backbone.manifest))

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """(1, size, size, 3) uint8, as image libraries lay a picture out."""
        return (self.network(pixels.permute(0, 3, 1, 2)),)


class _Step(nn.Module):
    """`Recognizer.advance` for one stream, with its state as plain arguments and results."""

    def __init__(self, model: Bundle, tool_count: int) -> None:
        super().__init__()
        self.recognizer, self.tool_count = Recognizer(model), tool_count
        self.network = self.recognizer.network  # The tracer looks for weights in submodules.
        self.start = stack_states([self.recognizer.start().tensors])
        self.answers = ["phase_id", "probabilities", "footage", *(["tools"] if tool_count else [])]
        self.answers += ["remaining_s"] if self.network.remaining else []

    def forward(
        self, vector: Tensor, time_s: Tensor, has_signal: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        before = dict(zip(self.start, state, strict=True))
        logits, footage, after = self.recognizer.advance(vector, time_s, has_signal, before)
        answers = [after["shown"].clone(), logits.softmax(dim=1), footage]
        if self.tool_count:
            scores = split_features(vector, self.tool_count).tool_logits.sigmoid()
            answers.append(scores * (footage <= UNFAMILIAR)[:, None])
        if self.network.remaining:
            answers.append(after["remaining_s"].clone())
        return *answers, *(after[name] for name in self.start)


def export_onnx(model: Bundle, folder: Location) -> list[str]:
    """Write the files that docs/onnx.md describes, and return their names.

    Nothing is written unless onnxruntime has run each graph and given torch's answers.
    """
    _check_exportable(model)
    if folder.walk():
        raise UsageError(f"{folder} is not empty: export into a new folder")
    manifest, backbone = model.manifest, model.parents["backbone"]
    size_px, tools = backbone.manifest.settings["size_px"], backbone.manifest.tools
    tools = tools if backbone.manifest.spots_tools else []
    encoder, step = _Encoder(backbone), _Step(model, len(tools))
    states = [f"state/{name}" for name in step.start]
    random = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (1, size_px, size_px, 3), generator=random, dtype=torch.uint8)
    about = {
        "model": model.id,
        "phases": manifest.phases,
        "footage": FOOTAGE,
        "tools": tools,
        **manifest.sampling.model_dump(),
        "size_px": size_px,
        "finds_picture": backbone.manifest.finds_picture,
        "judges_footage": step.network.judge is not None,
        "weights_sha256": {part.id: part.digest() for part in model.lineage()},
    }
    files = {
        "start.onnx": _constants(dict(zip(states, step.start.values(), strict=True))),
        "step.onnx": _converted(
            model,
            step,
            list(_made_up_stream(step, manifest.network["width"], manifest.sampling.fps, random)),
            ["vector", "time_s", "has_signal", *states],
            [*step.answers, *(f"next_{name}" for name in states)],
        ),
        "encoder.onnx": _converted(backbone, encoder, [(pixels,)], ["pixels"], ["vector"]),
        **({"finder.py": Path(finder.__file__).read_bytes()} if about["finds_picture"] else {}),
        "model.json": json.dumps(about, indent=2).encode(),  # Last, so that it marks a whole export.
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return list(files)


def _check_exportable(model: Bundle) -> None:
    manifest, backbone, why = model.manifest, model.parents.get("backbone"), None
    if not manifest.is_phase_model:
        why = f"it is only a {manifest.role}. Export the phase model that reads it"
    elif not manifest.reads_video:
        why = "it reads labels or imported features, not frames"
    elif backbone is None or "segmenter" in model.parents:
        why = "it reads scene graphs, which are built outside its networks. Export one that reads features"
    elif manifest.offline:
        why = "it looks at later frames, so it has no step. Train an online one"
    elif backbone.manifest.precision == INT8:
        why = "its int8 backbone is in OpenVINO's format. Export the model that it was made from"
    if why:
        raise UsageError(f"{model.id} cannot be exported to ONNX: {why}")
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UsageError("ONNX needs an extra: in a checkout, pip install '.[onnx]'")


def _made_up_stream(
    step: _Step, width: int, fps: float, random: torch.Generator
) -> Iterator[tuple[Tensor, ...]]:
    """The arguments of some steps in a row. Most look like surgery to the judge, so that the state moves."""
    state, judge = tuple(step.start.values()), step.network.judge
    for index in range(_CHECKED_STEPS):
        vector = torch.randn(1, width, generator=random)
        if judge is not None and index % 4 != 3:
            vector[:, judge.columns] = 0.01 * vector[:, judge.columns] + width**0.5 * judge.mean
        given = vector, torch.tensor([index / fps], dtype=torch.float64), torch.tensor([index != 5]), *state
        yield given
        state = tuple(tensor.clone() for tensor in step(*given)[len(step.answers) :])


def _converted(
    model: Bundle,
    network: nn.Module,
    examples: Sequence[tuple[Tensor, ...]],
    inputs: list[str],
    outputs: list[str],
) -> bytes:
    import onnxruntime

    try:
        with _quietly():
            program = torch.onnx.export(
                network.eval(),
                tuple(tensor.clone() for tensor in examples[0]),
                input_names=inputs,
                output_names=outputs,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # Stack traces, with this machine's paths.
        graph: bytes = program.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        results = [
            session.run(outputs, {n: t.numpy() for n, t in zip(inputs, given, strict=True)})
            for given in examples
        ]
    except Exception as error:  # The tracer, the converter and the runtime share no class of error.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SurglakeError(
            f"{model.id} cannot be exported to ONNX. Its network branches on a tensor's values, or uses an "
            f"operator that ONNX lacks: {cause}"
        ) from error
    for given, found in zip(examples, results, strict=True):
        for name, ours, theirs in zip(outputs, network(*given), found, strict=True):
            slack = _TOLERANCE * max(1, ours.double().nan_to_num(0, 0, 0).abs().max().item())
            if not np.allclose(theirs, ours.numpy(), rtol=0, atol=slack, equal_nan=True):
                raise SurglakeError(
                    f"{model.id} cannot be exported to ONNX: onnxruntime gives another {name!r}"
                )
    return graph


def _constants(values: dict[str, Tensor]) -> bytes:
    """A graph with no input, so that every language reads the first state as it reads all later ones."""
    from onnx import helper, numpy_helper

    tensors = {name: numpy_helper.from_array(value.numpy()) for name, value in values.items()}
    graph = helper.make_graph(
        [helper.make_node("Constant", [], [name], value=tensor) for name, tensor in tensors.items()],
        "start",
        [],
        [helper.make_tensor_value_info(name, t.data_type, list(t.dims)) for name, t in tensors.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", _OPSET)])
    return bytes(model.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
