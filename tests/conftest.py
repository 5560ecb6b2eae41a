import os
import signal

from hypothesis import HealthCheck, settings

from tests.storage import streamed  # noqa: F401

# For the processes that start from here, as parallel runs do: idle BLAS threads would spin on each other's cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# A shell's background job ignores interrupts, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
