"""Two ways to see inside the real scheduler: an extender that takes notes, and its own log."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import wait_for

ALONE = "alone-"
PASSED = "passed"


def key(obj):
    meta = obj.get("metadata", obj)
    return f"{meta.get('namespace', 'default')}/{meta['name']}"


class Witness(ThreadingHTTPServer):
    """An extender that notes each pod's feasible nodes and preemption candidates."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WitnessHandler)
        self.feasible = {}
        self.candidates = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()


class WitnessHandler(BaseHTTPRequestHandler):
    server: Witness

    def do_POST(self):
        args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pod = args["Pod"]
        if self.path.endswith("/preempt"):
            self.server.candidates.setdefault(key(pod), args["NodeNameToMetaVictims"])
            reply = {"NodeNameToMetaVictims": args["NodeNameToMetaVictims"]}
        else:
            names = args["NodeNames"]
            self.server.feasible.setdefault(key(pod), sorted(names))
            refused = {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(names, PASSED)}
            reply = refused if pod["spec"]["schedulerName"].startswith(ALONE) else {"NodeNames": names}
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class SchedulerLog:
    """The scheduler's JSON log, indexed by pod."""

    def __init__(self, path):
        self._file = path.open("rb")
        self._partial = b""
        self.lines = defaultdict(list)

    def wait(self, pod, *messages):
        def find():
            self._read()
            return next((line for line in self.lines[pod] if line["msg"] in messages), None)

        return wait_for(find, f"{messages} for {pod}")

    def forget(self, pod):
        self._read()
        self.lines.pop(pod, None)

    def _read(self):
        *complete, self._partial = (self._partial + self._file.read()).split(b"\n")
        for raw in complete:
            if b'"pod":{' in raw and b'"body":' not in raw:
                line = json.loads(raw)
                self.lines[key(line["pod"])].append(line)
