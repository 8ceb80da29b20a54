"""Short signatures of vectors, from which the nearest can be shortlisted without reading them all.

Each bit says on which side of a fixed random plane a vector lies, so the number of bits in which
two sketches differ estimates the angle between them, for any embedder. Stores keep sketches, so a
change here needs a migration.
"""

import functools
import hashlib
from array import array

import numpy as np
from numpy.typing import NDArray

BITS = 512
_LAYOUT = np.dtype([("id", ">u8"), ("bits", "<u8", BITS // 64)])


@functools.lru_cache(maxsize=4)
def _planes(dimensions: int) -> NDArray[np.float32]:
    noise = hashlib.shake_256(b"ail sketch planes").digest(BITS * dimensions)
    return np.frombuffer(noise, np.uint8).reshape(BITS, dimensions).astype(np.float32) - np.float32(
        127.5
    )


def _bits(values: "array[float]") -> bytes:
    sides = (
        np.einsum("pd,d->p", _planes(len(values)), np.asarray(values)) > 0
    )  # BLAS would start threads
    return np.packbits(sides).tobytes()


def sketch(id: int, values: "array[float]") -> bytes:
    """The id comes first, so that new sketches go at the end of their index."""
    return id.to_bytes(8, "big") + _bits(values)


def nearest(sketches: bytes, values: "array[float]", count: int) -> list[int]:
    """The ids of the `count` sketches, of many joined end to end, that are most like the vector."""
    rows = np.frombuffer(sketches, _LAYOUT)
    if len(rows) > count:
        distances = np.zeros(len(rows), np.uint16)
        for column, word in enumerate(np.frombuffer(_bits(values), "<u8")):
            distances += np.bitwise_count(rows["bits"][:, column] ^ word)
        rows = rows[np.argpartition(distances, count)[:count]]
    return list(rows["id"].tolist())


def to_bytes(values: "array[float]") -> bytes:
    return np.asarray(values, "<f4").tobytes()


def similarities(vectors: list[bytes], values: "array[float]") -> list[float]:
    matrix = np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), len(values))
    return list(np.einsum("vd,d->v", matrix, np.asarray(values)).tolist())
