"""The JTAG side of an Arm debug port, driven by OpenOCD's remote_bitbang protocol."""

IDCODE = 0x4BA00477

_DPACC, _APACC, _READ_ID = 0xA, 0xB, 0xE
_ACKNOWLEDGED = 0b010


def _scan_states(kind, after_select):
    steps = {
        "select": ("capture", None),
        "capture": ("shift", "exit1"),
        "shift": ("shift", "exit1"),
        "exit1": ("pause", "update"),
        "pause": ("pause", "exit2"),
        "exit2": ("shift", "update"),
    }
    states = {
        f"{step} {kind}": tuple(f"{one} {kind}" if one else after_select for one in following)
        for step, following in steps.items()
    }
    return {**states, f"update {kind}": ("idle", "select dr")}


# The next state when TMS is low, and when it is high.
_NEXT = {
    "reset": ("idle", "reset"),
    "idle": ("idle", "select dr"),
    **_scan_states("dr", "select ir"),
    **_scan_states("ir", "reset"),
}


class Tap:
    def __init__(self, port):
        self._port, self._state, self._instruction = port, "reset", _READ_ID
        self._bits, self._length, self._result, self._clock = 0, 1, 0, 0

    def feed(self, data):
        """A digit sets TCK, TMS and TDI, and R asks for TDO."""
        answer = bytearray()
        for character in data:
            if character == 82:
                answer.append(48 + (self._bits & 1))
            elif 48 <= character < 56:
                if character & 4 and not self._clock:
                    self._rise(character >> 1 & 1, character & 1)
                self._clock = character & 4
        return bytes(answer)

    def _rise(self, tms, tdi):
        if self._state in ("shift dr", "shift ir"):
            self._bits = self._bits >> 1 | tdi << self._length - 1
        self._state = state = _NEXT[self._state][tms]
        if state == "reset":
            self._instruction = _READ_ID
        elif state == "capture ir":
            self._bits, self._length = 1, 4
        elif state == "update ir":
            self._instruction = self._bits
        elif state == "capture dr" and self._instruction in (_DPACC, _APACC):
            self._bits, self._length = self._result << 3 | _ACKNOWLEDGED, 35
        elif state == "capture dr":
            self._bits, self._length = (IDCODE, 32) if self._instruction == _READ_ID else (0, 1)
        elif state == "update dr" and self._instruction in (_DPACC, _APACC):
            self._access(self._bits & 1, (self._bits & 6) << 1, self._bits >> 3)

    def _access(self, is_read, register, value):
        port = self._port
        if self._instruction == _DPACC:
            read, write = port.read_dp, port.write_dp
        else:
            read, write, register = port.read_ap, port.write_ap, port.banked(register)
        if is_read:
            self._result = read(register)
        else:
            write(register, value)
