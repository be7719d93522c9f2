"""Headless Chromium, driven through its DevTools pipe, so that it opens no port."""

import base64
import json
import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager

from pytest_executorch import process

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # It refuses to start as root otherwise.
)
_DEADLINE = 120


class Tab:
    def __init__(self, link):
        self.events = []
        self._link, self._received, self._number, self._session = link, b"", 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._number += 1
        request = {"id": self._number, "method": method, "params": params, **self._session}
        self._link.sendall(json.dumps(request).encode() + b"\0")
        while (reply := self._next()).get("id") != self._number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, width, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self._next()

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def picture(self, **options):
        return base64.b64decode(self.call("Page.captureScreenshot", **options)["data"])

    def _next(self):
        while b"\0" not in self._received:
            chunk = self._link.recv(1 << 20)
            assert chunk, "Chromium has ended"
            self._received += chunk
        text, _, self._received = self._received.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message


@contextmanager
def chromium():
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ours.settimeout(_DEADLINE)
        # It reads requests from descriptor 3, and answers on 4.
        shell = ("bash", "-c", f'exec "$@" 3<&{theirs.fileno()} 4>&3', "bash")
        command = [*shell, "chromium", *_FLAGS, f"--user-data-dir={folder}"]
        options = {"pass_fds": [theirs.fileno()], "env": {**os.environ, "TMPDIR": folder}}
        with process.spawn(command, output=subprocess.DEVNULL, **options):
            theirs.close()
            yield Tab(ours)
