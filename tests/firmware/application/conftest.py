from tests.cli.conftest import et_hil  # noqa: F401
from tests.firmware.executorch_runtime.conftest import pristine_sdk  # noqa: F401
