"""The checker that CI runs over emitted patches must be able to fail."""

import subprocess

import pytest

from harness.tools import go_binary

CASE = '{"object":{"n":1},"patch":[{"op":"%s","path":"/n","value":9007199254740993}],"expected":{"n":%d}}\n'


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (CASE % ("replace", 9007199254740993), 0),
        (CASE % ("replace", 9007199254740992), 1),
        (CASE % ("test", 1), 1),
        ("", 2),
        ("{", 2),
    ],
    ids=["right", "off by one", "does not apply", "empty", "malformed"],
)
def test_exit_code(lines, code):
    assert subprocess.run([go_binary("checkpatches")], input=lines, text=True, check=False).returncode == code
