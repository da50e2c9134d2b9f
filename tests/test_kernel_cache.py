import importlib.util
import random
import sys
from pathlib import Path

import numba
import pytest

import signal_sgn
from signal_sgn import kernel_cache
from tests.support.disks import file_size_limit

SOURCE = """
from numba import njit
from signal_sgn.kernel_cache import cached

@cached
@njit
def twice(x):
    return 2 * x
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "doubling.py").write_text(SOURCE)

    def kernel():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(sys.modules, "doubling", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.twice

    return kernel


def comes_from_the_cache(kernel):
    assert kernel(21) == 42
    return bool(kernel.stats.cache_hits)


def flipped(content):
    place = random.Random(0).randrange(len(content))
    return content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-40], flipped])
def test_a_damaged_file_is_compiled_again_and_mended(imported, tmp_path, ending, damage):
    assert not comes_from_the_cache(imported())
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damage(path.read_bytes()))
    assert [comes_from_the_cache(imported()) for _ in range(2)] == [False, True]


def test_with_nowhere_to_write_it_compiles(imported, tmp_path, monkeypatch):
    # Permissions do not stop root, but a file in place of a folder does.
    (blocked := tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocked))
    assert [comes_from_the_cache(imported()) for _ in range(2)] == [False, False]


def test_a_failed_write_leaves_neither_litter_nor_the_wrong_code(imported, tmp_path):
    assert imported()(0.25) == 0.5
    (index,) = tmp_path.rglob("*.nbi")
    room = index.stat().st_size + 100
    index.unlink()
    with file_size_limit(room):
        assert not comes_from_the_cache(imported())
    assert sorted(path.suffix for path in index.parent.iterdir()) == [".nbc", ".nbi"]
    assert [comes_from_the_cache(imported()) for _ in range(2)] == [False, True]


def test_editing_a_neighbouring_file_compiles_again(imported, tmp_path):
    hits = [comes_from_the_cache(imported()) for _ in range(2)]
    (tmp_path / "helpers.py").write_text("# what the kernel calls")
    kernel_cache._source_hash.cache_clear()
    assert hits + [comes_from_the_cache(imported()) for _ in range(2)] == [False, True, False, True]


def test_it_says_once_that_it_compiles_and_not_when_it_need_not(imported, caplog):
    for notices in (1, 0):
        kernel_cache._announce.cache_clear()
        caplog.clear()
        assert imported()(0.25) == 0.5 and imported()(21) == 42
        assert caplog.text.count("Compiling kernels") == notices


def test_no_kernel_uses_numbas_own_cache():
    sources = Path(signal_sgn.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text()] == ["kernel_cache.py"]
