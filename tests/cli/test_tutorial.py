"""Runs the tutorial's own commands and code, on every fifth clip and with a smaller network."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

from tests.support.commands import succeed

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial(ui_prmd, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("ui-prmd.npz").symlink_to(ui_prmd)
    Path("signal-sgn").symlink_to(DOCS.parent)
    printed = []
    for language, block in re.findall(
        r"```(sh|python)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL
    ):
        if language == "python":
            exec(block, {})
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "python":
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0])
                for clip in Path("ui-prmd").glob("*/*_e0[2-9].csv"):
                    clip.unlink()
            else:
                smaller = (
                    ["--epochs", 1] if "--start-from" in arguments else ["--preset", "tiny", "--epochs", 8]
                )
                shorter = smaller * (program == "sgn-train")
                printed.append(succeed(program, *arguments, *shorter))
    document = json.loads(Path("report.json").read_text())
    assert {clip["name"][:3] for clip in document["clips"]} == {"s09", "s10"}
    assert document["accuracy"] == document["unseen"]["accuracy"] > 0.3
    assert Path("report.html").exists() and len(list(Path("rehab-figures").glob("*.png"))) == 7
    assert any("Power " in text for text in printed)
    assert "counted" in capsys.readouterr().out
