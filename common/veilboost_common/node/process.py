"""Settings of a serving process. They must be made before NumPy and gRPC are loaded."""

import os

from veilboost_common.node.memory import manage_memory


def prepare_process() -> None:
    os.umask(0o077)
    # The kernels run on our own threads, which a second pool would only compete with.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    manage_memory()
