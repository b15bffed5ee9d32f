"""python -m benchmarks.gpu [--device cuda:N] [--tiny] [PART ...]"""

import argparse
import sys
import time
import traceback

import torch

from benchmarks.gpu import inference, training, workers
from benchmarks.gpu.bench import Bench
from surglake.devices import choose_device
from surglake.heap import keep_freed_memory
from surglake.models.runtime import PRECISION_NAMES, fast_dtype
from surglake_schemas.errors import UsageError

PARTS = {
    "features": inference.features,
    "live": inference.live,
    "segmenter": inference.segmenters,
    "backbone-training": training.backbone,
    "segmenter-training": training.segmenter,
    "tcn": training.tcn,
    "gcn": training.gcn,
    "workers": workers.two_workers,
}


def main():
    parser = argparse.ArgumentParser(description="Check and time surglake's networks on a GPU")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try the benchmark itself")
    parser.add_argument("--tiny", action="store_true", help="small networks, whose times mean nothing")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    try:
        device = torch.device(choose_device(options.device))
    except UsageError as error:
        parser.error(str(error))

    keep_freed_memory()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "The CPU, so no CUDA path is run"
    precision, threads = PRECISION_NAMES[fast_dtype(device)], torch.get_num_threads()
    print(f"{name}; {precision}; torch {torch.__version__}; {threads} threads")
    bench, started = Bench(device, options.tiny), time.perf_counter()
    for part in options.parts or PARTS:
        torch.manual_seed(0)
        try:
            PARTS[part](bench)
        except Exception:  # Time on a GPU is dear, so the other parts still get their turn.
            traceback.print_exc()
            bench.check(part, "it raised an error", False)
        torch.cuda.empty_cache()
    print(f"{bench.passed} checks passed and {bench.failed} failed, in {time.perf_counter() - started:.0f} s")
    return bench.failed > 0


if __name__ == "__main__":
    sys.exit(main())
