"""What each platform's custom calls can do."""

from jaxpool._lowering.cuda import choice
from jaxpool._lowering.request import Platform
from jaxpool._native import handlers

CPU = Platform(
    "cpu",
    takes_borders=True,
    takes_bytes=True,
    takes_areas=True,
    takes_taps=True,
    takes_weights=True,
    takes_moments=True,
    has_exact_division=True,
)
CUDA = Platform("cuda", obstacle=handlers.cuda_obstacle, beats_xla=choice.beats_xla)

# The fallback for platforms without kernels, followed by the platforms that this build supports.
PLATFORMS = [Platform(), *(p for p in (CPU, CUDA) if p.name in handlers.MODULES)]
