"""Fetches the cells that a device's windows read from other devices along a sharded pooled axis.

A slab is one device's share of the axis. Its halos are the extra cells on either side of it.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpool._core.geometry import FixedAxis, ceil_div, mirrored
from jaxpool._core.slicing import along, cut, indices


@dataclasses.dataclass(frozen=True)
class Slabs:
    """An axis whose cells and windows both split evenly over `count` devices."""

    axis: FixedAxis
    count: int

    @property
    def cells(self) -> int:
        return self.axis.size // self.count

    @property
    def local_axis(self) -> FixedAxis:
        """The geometry of one device's windows over the array that `extend` returns."""
        own = dataclasses.replace(self.axis, windows=self.axis.windows // self.count)
        return own.without_padding()

    @property
    def starts(self) -> np.ndarray:
        """For each device, the offset of its first tap from the first cell of its slab."""
        drift = self.local_axis.windows * self.axis.stride - self.cells
        return np.arange(self.count) * drift - self.axis.pad_low

    @property
    def halos(self) -> tuple[int, int]:
        """The widths of the low and the high halo, which are the same on every device."""
        axis = self.axis
        low, high = -self.starts.min(), self.starts.max() + self.local_axis.size - self.cells
        if axis.pad_mode in ("reflect", "symmetric"):  # a wide border mirrors other slabs too
            low = max(low, axis.pad_high + 1 - self.cells)
            high = max(high, axis.pad_low + 1 - self.cells)
        return max(int(low), 0), max(int(high), 0)

    def extend(self, x: jax.Array, position: int, names: tuple[str, ...]) -> jax.Array:
        """Adds the halos and padding to the slab `x`, giving the cells that `local_axis` pools.

        It must run in a shard_map over the mesh axes `names`.
        """
        axis, (low, high) = self.axis, self.halos
        size = low + self.cells + high

        def mine(values: np.ndarray, least: int, most: int) -> jax.Array:
            return jnp.asarray(values.clip(least, most))[lax.axis_index(names)]

        def joined(before: Sequence[jax.Array], after: Sequence[jax.Array]) -> jax.Array:
            return jnp.concatenate([*before, x, *after], position)

        before = self._receive(x, position, names, low, -1)[::-1]
        after = self._receive(x, position, names, high, 1)
        # Where the whole axis begins and ends, counted from the start of the low halo.
        begin = low - np.arange(self.count) * self.cells
        end = begin + axis.size
        if axis.pad_mode not in ("constant", "wrap"):
            source = joined(before, after)
            if before and axis.pad_low > 0:
                near = cut(source, position, 0, min(low + axis.pad_low + 1, size))
                before = [self._mirror(near, position, low, mine(begin, 0, low))]
            if after and axis.pad_high > 0:
                length = min(high + axis.pad_high + 1, size)
                near = jnp.flip(cut(source, position, size - length, length), position)
                halo = self._mirror(near, position, high, mine(size - end, 0, high))
                after = [jnp.flip(halo, position)]
        x = joined(before, after)

        if axis.overhangs(count_include_pad=True)[1] and (
            axis.pad_high < 0 or axis.pad_mode != "constant"
        ):  # ceil mode's last window must not read past the padding
            inside = indices(size) < mine(end + axis.pad_high, 0, size)
            x = jnp.where(along(inside, position, x.ndim), x, 0)
        starts, length = self.starts + low, self.local_axis.size
        if starts.min() == starts.max():
            return cut(x, position, int(starts[0]), length)
        return lax.dynamic_slice_in_dim(x, mine(starts, 0, size), length, position)

    def _receive(
        self, x: jax.Array, position: int, names: tuple[str, ...], width: int, side: int
    ) -> list[jax.Array]:
        """The `width` cells before (`side` = -1) or after (1) this slab, a piece for each device.

        The nearest neighbour's piece comes first. Beyond the ends of the axis the pieces are zeros,
        unless the axis wraps.
        """
        # axis_index counts devices in the order of `names`, but ppermute in that of the mesh.
        mesh = jax.sharding.get_abstract_mesh()
        ordered = tuple(name for name in mesh.axis_names if name in names)
        grid = np.arange(self.count).reshape([mesh.shape[name] for name in ordered])
        device = grid.transpose([ordered.index(name) for name in names]).ravel().tolist()

        pieces = []
        for hop in range(1, ceil_div(width, self.cells) + 1):
            length = min(width - (hop - 1) * self.cells, self.cells)
            piece = cut(x, position, 0 if side > 0 else self.cells - length, length)
            pairs = [
                (device[(to + side * hop) % self.count], device[to])
                for to in range(self.count)
                if self.axis.pad_mode == "wrap" or 0 <= to + side * hop < self.count
            ]
            pieces.append(lax.ppermute(piece, ordered, pairs) if pairs else jnp.zeros_like(piece))
        return pieces

    def _mirror(self, near: jax.Array, position: int, width: int, edge: jax.Array) -> jax.Array:
        """The first `width` cells of `near`, with those before `edge` replaced by the border."""
        i, mode = indices(width), self.axis.pad_mode
        cells = edge[None] if mode == "edge" else mirrored(i, edge, mode)
        border = jnp.take(near, cells, position, mode="clip")
        return jnp.where(
            along(i < edge, position, near.ndim), border, cut(near, position, 0, width)
        )
