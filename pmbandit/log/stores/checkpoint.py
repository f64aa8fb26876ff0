"""A log's archive as bytes: a header of JSON, and then the arrays that it points to."""

import hashlib
import json
import math
import zlib
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from pmbandit.log.archive import Archive
from pmbandit.log.events import Keyed
from pmbandit.log.ledger import Log
from pmbandit.log.stores.codec import widened
from pmbandit.rows.schema import Schema

_PART = 4_000_000


def name_for(schema: Schema, fill: np.ndarray) -> str:
    """Return a digest of all that decides how events become an archive."""
    columns = [
        (
            c.name,
            c.shape,
            c.is_outcome,
            c.integer_range,
            c.is_integer,
            c.labels,
            c.part_names,
            c.domain,
        )
        for c in schema.columns
    ]
    empty = Archive.empty(schema)
    text = repr((columns, fill.tolist(), empty.lines.dtype.descr, empty.observed.dtype.descr))
    return hashlib.sha256(text.encode()).hexdigest()


def as_plain(schema: Schema, log: Log, number_of: Callable[[Any], int]) -> dict[str, Any]:
    """Return a log whose events are all in its archive as JSON values and arrays."""
    return {
        "counts": [log.decisions, log.updates, log.answered],
        "times": [log.began, log.latest],
        "settings": json.dumps(log.settings),
        "further": [*log.further_values(schema).items()],
        "lines": log.archive.lines.view(np.uint8),
        "observed": log.archive.observed.view(np.uint8),
        "sets": [*map(number_of, log.archive.sets)],
        "keyed": [[key, k.rows, k.time, k.arrival] for key, k in log.keyed.items()],
    }


def as_log(schema: Schema, plain: dict[str, Any], set_of: Callable[[int], Any]) -> Log:
    (decisions, updates, answered), empty = plain["counts"], Archive.empty(schema)
    lines, observed = (
        plain[name].view(getattr(empty, name).dtype) for name in ("lines", "observed")
    )
    archive = Archive(decisions, updates, lines, observed, [*map(set_of, plain["sets"])])
    log = Log(widened(schema, dict(plain["further"])), archive)
    log.keyed = {key: Keyed(*fields) for key, *fields in plain["keyed"]}
    log.answered, log.settings = answered, json.loads(plain["settings"])
    log.last_answered = int(lines["id"].max(initial=-1, where=lines["arrival"] >= 0))
    log.began, log.latest = plain["times"]
    return log


def packed_parts(plain: Any) -> Iterator[bytes]:
    """Yield a header with a checksum of everything, and then the arrays' bytes in parts."""
    pieces: list[np.ndarray] = []
    size = 0

    def reference(array: np.ndarray) -> Any:
        nonlocal size
        offset, padding = size, -array.nbytes % 8
        pieces.extend([np.ravel(array).view(np.uint8), np.zeros(padding, np.uint8)])
        size += array.nbytes + padding
        return {"array": [offset, array.dtype.str, array.shape]}

    header = json.dumps(plain, default=reference).encode()
    checksum = reduce(
        lambda total, piece: zlib.crc32(piece.data, total), pieces, zlib.crc32(header)
    )
    yield b"%d %d %s" % (checksum, size, header)
    part = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), _PART):
            part += piece[start : start + _PART].data
            if len(part) >= _PART:
                yield bytes(part)
                part.clear()
    yield bytes(part)


def unpacked(parts: Iterator[bytes]) -> Any:
    """Undo `packed_parts`, or return None if they are missing or damaged."""
    checksum, _, rest = next(parts, b"").partition(b" ")
    size, _, header = rest.partition(b" ")
    content, total = bytearray(), zlib.crc32(header)
    for part in parts:
        content += part
        total = zlib.crc32(part, total)
    if (checksum, size) != (b"%d" % total, b"%d" % len(content)):
        return None

    def resolved(plain: dict[str, Any]) -> Any:
        if plain.keys() != {"array"}:
            return plain
        offset, kind, shape = plain["array"]
        return np.frombuffer(content, kind, math.prod(shape), offset).reshape(shape)

    return json.loads(header, object_hook=resolved)
