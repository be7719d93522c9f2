import os

pytest_plugins = ["pytester"]

# Here, unlike for a user, a warning in the firmware fails.
os.environ.setdefault("HIL_WERROR", "1")
