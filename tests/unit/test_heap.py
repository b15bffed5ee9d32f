import platform
import subprocess
import sys

import pytest

FAULTS_OF_LATER_BATCHES = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from surglake.heap import keep_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    buffers = [bytearray(6 << 20) for _ in range(15)]
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

if sys.argv[1] == "keep":
    keep_freed_memory()
with ThreadPoolExecutor(1) as thread:
    print([thread.submit(faults).result() for _ in range(4)][-1])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is told what to keep")
def test_a_thread_reuses_the_pages_of_its_last_batch():
    kept, usual = (
        int(subprocess.check_output([sys.executable, "-c", FAULTS_OF_LATER_BATCHES, mode]))
        for mode in ("keep", "usual")
    )
    assert kept <= usual / 10
