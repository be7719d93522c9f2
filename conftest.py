import os

pytest_plugins = ["pytester"]

os.environ.setdefault(
    "HIL_WERROR", "1"
)  # Here, unlike for a user, a warning in the firmware fails.
