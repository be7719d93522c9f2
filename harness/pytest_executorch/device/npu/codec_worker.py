"""A script that decodes weight streams, since Vela's decoder ends its process on bad data."""

import resource
import sys
from array import array
from pathlib import Path

from ethosu import mlw_codec

_MOST_BYTES = 4 << 30

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    Path("started").touch()  # From here on, only bad data ends it.
    for number in range(int(sys.argv[1])):
        weights = mlw_codec.decode(bytearray(Path(f"{number}.mlw").read_bytes()))
        Path("draft").write_bytes(array("h", weights).tobytes())
        Path("draft").replace(f"{number}.weights")
