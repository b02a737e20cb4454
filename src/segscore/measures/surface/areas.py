"""The area of the surface at a corner of the voxels, by marching cubes.

The centres of the eight voxels around a corner make a cube, whose vertex `4 z + 2 y + x` is inside the region
or not. A *code* has a bit for each. The surface cuts the cube's edges in their middles.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = tuple[float, float, float]
# An edge of the cube, as its vertex inside the region and its vertex outside.
Edge: TypeAlias = tuple[int, int]

_AXIS_BITS = 4, 2, 1


@lru_cache(maxsize=64)
def corner_areas(steps: Vector) -> NDArray[np.float64]:
    """The area for each of the 256 codes. Turning or mirroring the axes does not change a cube's area."""
    z, y, x = steps
    return np.asarray(np.linalg.norm(_normals() * (y * x, z * x, z * y), axis=2).sum(axis=1))


@cache
def _normals() -> NDArray[np.float64]:
    """For each code, the normals of its triangles, as long as those are large: (256, 4, 3)."""
    normals = np.zeros((256, 4, 3))
    for code in range(1, 255):
        # The surface goes round whichever vertices are fewer, and round each connected set of them apart.
        fewer = {vertex for vertex in range(8) if (code >> vertex & 1) == (code.bit_count() <= 4)}
        patches = (max(_triangulations(ring), key=_area) for ring in _rings(fewer))
        triangles = list(itertools.chain.from_iterable(patches))
        normals[code, : len(triangles)] = triangles
    return normals


def _rings(vertices: set[int]) -> Iterator[list[Vector]]:
    """For each connected set of vertices, the middles of the edges that leave it, in order round it."""
    left = sorted(vertices)
    while left:
        part = {left[0]}
        for _ in left:
            part |= {vertex ^ bit for vertex in part for bit in _AXIS_BITS} & vertices
        left = [vertex for vertex in left if vertex not in part]
        ring, *edges = [(v, v ^ bit) for v in sorted(part) for bit in _AXIS_BITS if v ^ bit not in part]
        ordered = [ring]
        while edges:
            ordered.append(next(edge for edge in edges if _share_a_face(ordered[-1], edge)))
            edges.remove(ordered[-1])
        yield [_middle(edge) for edge in ordered]


def _share_a_face(first: Edge, second: Edge) -> bool:
    return any(len({vertex & bit for vertex in (*first, *second)}) == 1 for bit in _AXIS_BITS)


def _middle(edge: Edge) -> Vector:
    z, y, x = ((bool(edge[0] & bit) + bool(edge[1] & bit)) / 2 for bit in _AXIS_BITS)
    return z, y, x


def _triangulations(ring: Sequence[Vector]) -> list[list[Vector]]:
    """Every way to cut a polygon into triangles, each as their normals."""
    if len(ring) < 3:
        return [[]]
    return [
        [*before, *after, _normal(ring[0], ring[k], ring[-1])]
        for k in range(1, len(ring) - 1)
        for before in _triangulations(ring[: k + 1])
        for after in _triangulations(ring[k:])
    ]


def _normal(a: Vector, b: Vector, c: Vector) -> Vector:
    u, v = ([end - start for start, end in zip(a, other, strict=True)] for other in (b, c))
    return (u[1] * v[2] - u[2] * v[1]) / 2, (u[2] * v[0] - u[0] * v[2]) / 2, (u[0] * v[1] - u[1] * v[0]) / 2


def _area(normals: Sequence[Vector]) -> float:
    return sum(math.hypot(*normal) for normal in normals)
