import ast
from pathlib import Path

import signal_sgn

ROOT = Path(signal_sgn.__file__).parent
STAGES = ["skeletons", "model", "graph", "export", "deploy", "sim", "train", "report", "api", "cli"]


def imports(path):
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            yield statement.module


def test_imports_run_one_way():
    for position, stage in enumerate(STAGES):
        barred = [f"signal_sgn.{later}" for later in STAGES[position + 1 :]]
        if stage in ("skeletons", "graph", "deploy", "sim"):
            barred += ["torch", "snntorch", "signal_sgn.model", "signal_sgn.export"]
        for path in (ROOT / stage).rglob("*.py"):
            assert [
                name
                for name in imports(path)
                if f"{name}.".startswith(tuple(f"{package}." for package in barred))
            ] == [], path
