from tests.cli.conftest import et_hil  # noqa: F401
