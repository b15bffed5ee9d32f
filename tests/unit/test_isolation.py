"""The tests that find the product quiet would notice if it were not."""

import subprocess
import sys

import pytest

from tests.isolation import isolated, outside_attempts


@pytest.mark.parametrize(
    ("call", "leaves"),
    [
        ("socket().connect(('192.0.2.1', 80))", True),
        ("socket(type=SOCK_DGRAM).connect(('192.0.2.1', 53))", True),
        ("socket(type=SOCK_DGRAM).sendto(b'?', ('127.0.0.53', 53))", True),
        ("socket().connect(('127.0.0.1', 80))", False),
    ],
)
def test_only_a_call_to_another_address_or_a_name_server_counts(call, leaves, tmp_path):
    command, options = isolated([sys.executable, "-c", f"from socket import *; {call}"], tmp_path)
    subprocess.run(command, **options, capture_output=True)
    assert bool(outside_attempts(tmp_path)) == leaves
