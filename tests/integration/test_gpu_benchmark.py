import itertools
import os
import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.pretend_cuda import CUDA, pretend_cuda
from tests.ray_nodes import ROOT

ON_THE_GPU_MACHINE = ["torch", "torchvision", "timm", "torch-geometric", "pyarrow", "pillow", "pydantic"]


def with_dependencies(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            try:
                needs = map(Requirement, requires(name) or ())
            except PackageNotFoundError:
                continue
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


@pytest.mark.acceptance
def test_the_gpu_benchmark_runs_with_only_the_model_libraries(tmp_path):
    allowed = with_dependencies(ON_THE_GPU_MACHINE) | {"surglake"}
    absent = [
        module
        for module, owners in packages_distributions().items()
        if module.isidentifier() and not allowed & set(map(canonicalize_name, owners))
    ]
    absent = sorted(set(absent) - sys.stdlib_module_names - {"benchmarks"})
    assert {"ray", "deltalake", "av", "boto3", "duckdb", "tenacity", "transformers"} <= set(absent)
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({absent}))")
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--device", "cpu", "--tiny"],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"},
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "absent masks, mask2former" in done.stdout
    timed = set(re.findall(r"^time +([a-z ]+)", done.stdout, re.MULTILINE))
    trained = {f"{kind} training" for kind in ("backbone", "segmenter", "tcn", "gcn")}
    assert timed == {"features", "live step", "masks", *trained}


@pytest.mark.acceptance
def test_the_gpu_benchmark_leaves_no_tensor_on_the_wrong_device(monkeypatch):
    """Its branches for CUDA would otherwise first run where time is dear. Two workers need a real card."""
    from benchmarks.gpu import inference
    from benchmarks.gpu.__main__ import PARTS
    from benchmarks.gpu.bench import Bench

    monkeypatch.setattr(inference, "find_spec", lambda _: None)  # Mask2Former is slow on the pretend card.
    for name in ("synchronize", "reset_peak_memory_stats"):
        monkeypatch.setattr(torch.cuda, name, lambda _: None)
    peaks = itertools.count(2**30, 3 * 2**30)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: next(peaks))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    bench = Bench(CUDA, is_tiny=True)
    with pretend_cuda() as kernels:
        for part in PARTS.keys() - {"workers"}:
            torch.manual_seed(0)
            before = kernels()
            PARTS[part](bench)
            assert kernels() > before, part
    assert bench.passed > 20 and not bench.failed
