"""One clip from a file's bytes, as JSON, CSV or NumPy."""

from pathlib import PurePath

from signal_sgn.errors import InputError
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.readers.json_clip import parse_json
from signal_sgn.skeletons.readers.npy_clip import parse_npy
from signal_sgn.skeletons.readers.table_clip import parse_table

PARSERS = {".json": parse_json, ".csv": parse_table, ".tsv": parse_table, ".npy": parse_npy}


def parse_clip(file: PurePath, content: bytes) -> Clip:
    if not content.strip():
        raise InputError("the file is empty")
    return PARSERS[file.suffix.lower()](file.stem, content)
