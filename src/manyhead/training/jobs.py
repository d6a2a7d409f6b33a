"""Independent jobs that each leave one file, so that experiments resume and can be shared."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from manyhead.settings import Settings


def fingerprint(*parts: object) -> str:
    """Equal only for equal settings and data."""
    texts = (
        p.model_dump_json(exclude_defaults=True) if isinstance(p, Settings) else str(p)
        for p in parts
    )
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()[:16]


def run_jobs(jobs: Mapping[Path, Callable[[], object]]) -> bool:
    """Run the jobs whose file is missing. Returns, once all exist, whether this is process 0.

    Under `torchrun` the processes take turns. They share only the folder, and open no port.
    """
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    for path, job in list(jobs.items())[rank::processes]:
        if not path.exists():
            job()
    while not all(path.exists() for path in jobs):
        time.sleep(0.5)
    return rank == 0
