"""Debian's Firefox, driven over WebDriver BiDi. Playwright needs a build of its own."""

import json
import os
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.service import free_port, wait_until

QUIET_PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "toolkit.telemetry.enabled": False,
}


@contextmanager
def running_firefox(executable, profile):
    preferences = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in QUIET_PREFERENCES.items())
    (profile / "user.js").write_text("".join(preferences))
    port, log_path = free_port(), profile / "firefox.log"
    command = [executable, "--headless", "--profile", profile, f"--remote-debugging-port={port}"]
    env = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with log_path.open("w") as log, subprocess.Popen(command, env=env, stderr=log) as process:
        try:
            wait_until(lambda: "BiDi listening" in log_path.read_text())
            address = f"ws://127.0.0.1:{port}/session"
            with connect(address, proxy=None, open_timeout=120, ping_interval=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket):
        self.errors, self._socket = [], socket
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self._here = {"context": self.send("browsingContext.create", type="tab")["context"]}

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.send("browsingContext.navigate", url=url, wait="complete", **self._here)

    def run(self, function, *arguments):
        """The function's result, as BiDi describes it."""
        call = {"functionDeclaration": function, "arguments": arguments, "target": self._here}
        answer = self.send("script.callFunction", awaitPromise=True, **call)
        assert answer["type"] == "success", answer
        return answer["result"]

    def find(self, selector, text=""):
        """The first element that matches and holds the text, once there is one."""
        search = f"""() => [...document.querySelectorAll({json.dumps(selector)})].find(
            each => each.textContent.includes({json.dumps(text)}) && !each.closest("[inert]"))"""
        return {"sharedId": wait_until(lambda: self.run(search).get("sharedId"))}

    def click(self, selector, text=""):
        element = self.find(selector, text)
        self.run("element => element.scrollIntoView({block: 'center'})", element)
        move = {"type": "pointerMove", "x": 0, "y": 0}
        move["origin"] = {"type": "element", "element": element}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [move, *presses])

    def type(self, selector, text):
        self.run("input => { input.focus(); input.select(); }", self.find(selector))
        self._act("key", [{"type": t, "value": key} for key in text for t in ("keyDown", "keyUp")])

    def drop(self, selector, path):
        """No protocol can drag from the desktop, so a chooser lends its file to the drag events."""
        chooser = self.run("""() => document.body.appendChild(
            Object.assign(document.createElement("input"), {type: "file"}))""")
        chooser = {"sharedId": chooser["sharedId"]}
        self.send("input.setFiles", element=chooser, files=[str(path)], **self._here)
        drag = """(zone, chooser) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(chooser.files[0]);
            const details = {dataTransfer, bubbles: true, cancelable: true};
            for (const type of ["dragenter", "dragover", "drop"]) {
                zone.dispatchEvent(new DragEvent(type, details));
            }
        }"""
        self.run(drag, self.find(selector), chooser)

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", actions=[source], **self._here)
