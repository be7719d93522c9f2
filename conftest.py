import gc
import os

pytest_plugins = ["pytester"]

# Here, unlike for a user, a warning in the firmware fails.
os.environ.setdefault("HIL_WERROR", "1")

# At Python's default of 700, walking torch's million objects takes a fifth of a run.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()
