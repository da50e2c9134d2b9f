"""The installed commands, in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

# A child starts with its parent's peak, so a small parent runs the command.
_PEAK_OF = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(command: str, *arguments: object, given: bytes | None = None) -> bytes:
    """Python's bytecode is cached, as it is in an installed package."""
    line, environment = (_path(command), *map(str, arguments)), os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(line, input=given, check=True, capture_output=True, env=environment).stdout


def peak_memory(command: str, *arguments: object) -> int:
    return int(run("python", "-c", _PEAK_OF, _path(command), *arguments))


def _path(command: str) -> str:
    return str(Path(sys.executable).with_name(command))
