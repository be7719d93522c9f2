"""The executorch runtime: on the wheel's libraries for `host`, on the user's for a Cortex-M."""
