"""Headless Chromium with one tab, driven by the DevTools protocol over a pair of pipes."""

import base64
import json
import os
import select
import signal
import subprocess

from harness.waiting import TIMEOUT_S, wait_for

FLAGS = [
    "--no-sandbox",  # which root cannot have; it opens only the test's own pages
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]

# An element that is disabled, or that lies under another such as a dialog, is not clicked.
CLICK = """(selector, label) => {
  const element = [...document.querySelectorAll(selector)]
    .find((each) => label === null || each.textContent === label);
  if (!element || element.disabled) return false;
  element.scrollIntoView({ block: "center" });
  const { x, y, width, height } = element.getClientRects()[0];
  if (!element.contains(document.elementFromPoint(x + width / 2, y + height / 2))) return false;
  element.click();
  return true;
}"""


class Browser:
    """`events` has all that the tab has reported: its requests, exceptions and console."""

    def __init__(self, folder):
        self.events = []
        self._unread = b""
        self._last_id = 0
        self._session = {}
        # Chromium reads commands from descriptor 3, and answers on 4.
        wire = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        with (folder / "chromium.log").open("w") as log:
            self._process = subprocess.Popen(
                [
                    *wire,
                    "chromium-headless-shell",
                    *FLAGS,
                    f"--user-data-dir={folder / 'chromium.data'}",
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,
            )

    def __enter__(self):
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()

    def _next_message(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], TIMEOUT_S)[0], "Chromium hangs"
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium has exited; see chromium.log"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._next_message()).get("id") != self._last_id:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def reported(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, url):
        self.call("Page.navigate", url=url)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def texts(self, selector):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map((element) => element.textContent)")

    def wait_text(self, selector, part=""):
        """Waits until an element has that in its text, and returns the texts of all."""

        def found():
            texts = self.texts(selector)
            return any(part in text for text in texts) and texts

        return wait_for(found, lambda: f"{part!r} in {selector}, of: {self.texts('body')}")

    def click(self, selector, label=None):
        """Waits until a user could click such an element, with that text if given, and does."""
        arguments = json.dumps([selector, label])
        wait_for(
            lambda: self.evaluate(f"({CLICK})(...{arguments})"),
            lambda: f"{label or ''} {selector} to be clickable, in: {self.texts('body')}",
        )

    def type(self, selector, text):
        """Replaces the field's text."""
        self.click(selector)
        field = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{field}.focus(), {field}.select()")
        self.call("Input.insertText", text=text)

    def wait_events(self, method, count=1, wanted=lambda params: True):
        """Waits until there have been that many such events, and returns their parameters."""

        def arrived():
            self.evaluate("0")  # Events are read along with answers.
            events = [each for each in self.reported(method) if wanted(each)]
            return len(events) >= count and events

        return wait_for(arrived, f"{count} of {method}")

    def screenshot(self):
        """Of the window, as a PNG."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
