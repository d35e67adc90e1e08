"""The process of the command line."""

import atexit
import gc
import os


def main() -> None:
    # Results are many small objects with no cycles, which the default threshold keeps scanning.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The threads of NumPy's BLAS would spin for a tenth of a second, on the cores that read.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from numaloc.cli import cli

    cli(prog_name="numaloc")


if __name__ == "__main__":
    main()
