"""Tells numerical libraries how many threads to start. By themselves they start one for each core of the machine."""

from collections.abc import Collection

_OPENMP = "OMP_NUM_THREADS"
_VARIABLES = (
    *(_OPENMP, "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "NUMEXPR_MAX_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"),
)


def thread_limits(cpus: float, set_by_app: Collection[str]) -> dict[str, str]:
    """None if the app sets OpenMP's, since most of the others would overrule that."""
    if not cpus or _OPENMP in set_by_app:
        return {}
    return {name: str(max(1, int(cpus))) for name in _VARIABLES if name not in set_by_app}
