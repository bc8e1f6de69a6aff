"""Times a training step."""

import resource
import time
from collections.abc import Callable

import numpy as np


def time_steps(step: Callable[[], float], batch: int, seconds: float) -> dict[str, float]:
    """`step` returns the loss as a Python float, which makes the device finish its work."""
    times: list[float] = []
    timed = 0.0
    while len(times) < 5 or timed < seconds:
        begin = time.perf_counter()
        loss = step()
        times.append(time.perf_counter() - begin)
        if len(times) > 2:  # The first two steps compile and warm up.
            timed += times[-1]
    return {
        "positions_per_s": round(batch / float(np.median(times[2:])), 2),
        "best_positions_per_s": round(batch / min(times[2:]), 2),
        "timed_steps": len(times) - 2,
        "first_step_s": round(times[0], 2),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "last_loss": loss,
    }
