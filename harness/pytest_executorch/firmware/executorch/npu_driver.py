"""The Ethos-U core driver, which upstream's steps leave in another folder than the libraries."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...config.npu import Npu
from ...errors import BuildError

_HEADERS = ("ethosu_driver.h", "pmu_ethosu.h")
_CMAKE_TRUE = ("1", "ON", "YES", "TRUE", "Y")


@dataclass(frozen=True)
class NpuDriver:
    root: Path  # The folder that it was found in.
    library: Path
    cmake_cache: dict[str, str]

    @property
    def kinds(self) -> tuple[str, ...]:
        """The NPUs that it may be for. It serves each of their MAC counts."""
        configured = self.cmake_cache.get("ETHOSU_TARGET_NPU_CONFIG", "").lower()
        if found := re.match(r"ethos-u\d+", configured):
            return (found[0],)
        for exports in sorted(self.root.glob("lib*/cmake/ExecuTorch/*.cmake")):
            if found := re.search(r"ETHOSU_ARCH=(u\d+)", exports.read_text(errors="replace")):
                return (f"ethos-{found[1]}",)
        # The archive itself tells less: the U55 and the U65 share their source files.
        members = self.library.read_bytes()
        has_u55, has_u85 = b"ethosu_device_u55" in members, b"ethosu_device_u85" in members
        if has_u55 != has_u85:
            return ("ethos-u85",) if has_u85 else ("ethos-u55", "ethos-u65")
        return ("ethos-u55", "ethos-u65", "ethos-u85")

    @property
    def is_multi_variant(self) -> bool:
        return self.cmake_cache.get("ETHOSU_MULTI_VARIANT", "").upper() in _CMAKE_TRUE

    def merit(self, npu: Npu | None) -> tuple[bool, int]:
        """One that is known to suit comes before one that only may."""
        kinds = self.kinds
        return npu is not None and npu.kind in kinds and not self.is_multi_variant, -len(kinds)

    def headers(self) -> Path:
        candidates = [self.root / "include"]
        if checkout := self.cmake_cache.get("ETHOS_SDK_PATH"):
            candidates.insert(0, Path(checkout, "core_software", "core_driver", "include"))
        if source := self.cmake_cache.get("ethosu_core_driver_SOURCE_DIR"):
            candidates.insert(0, Path(source, "include"))
        for folder in candidates:
            if all((folder / name).is_file() for name in _HEADERS):
                return folder
        raise BuildError(
            f"the SDK {self.root} has the Ethos-U driver but not its headers: "
            f"copy {' and '.join(_HEADERS)}, with those they include, into {self.root / 'include'}."
        )
