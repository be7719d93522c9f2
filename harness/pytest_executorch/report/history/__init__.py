"""Many reports, as each metric's course over their runs."""
