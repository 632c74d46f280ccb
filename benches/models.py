#!/usr/bin/env python3
"""What a model is sent first, and how it does, on a folder of labelled incidents.

The folder holds one folder for each case, and labels.tsv with the columns case, at and service.

  benches/models.py first CAIRN FOLDER             needs `pip install tiktoken`
  benches/models.py runs CAIRN FOLDER CASES URL FLAG...

`runs` takes the first CASES faults with clearing off and on, against a local server without a key. A request
that was sent before gets the same reply again, so the two arms differ only from the first clear on.
"""

import csv
import functools
import http.server
import json
import os
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

QUESTION = "What is the cause of the incident?"
# A server on a CPU writes several replies nearly as fast as one.
SIDE_BY_SIDE = 5


def faults(folder: Path) -> list[dict[str, str]]:
    with (folder / "labels.tsv").open() as labels:
        rows = csv.DictReader(labels, delimiter="\t")
        return [row for row in rows if row["service"] not in ("", "-", "none")]


def run(cairn: str, folder: Path, case: dict[str, str], flags: list[str]) -> str:
    """Runs in a home of its own, so that no earlier session gives a lead."""
    command = [cairn, "run", QUESTION, "--from", str(folder / case["case"]), "--at", case["at"], "--json"]
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / "config.toml").write_text("[server]\nidle_seconds = 7200\n")
        environment = os.environ | {"CAIRN_HOME": home}
        return subprocess.run(command + flags, env=environment, capture_output=True, text=True, check=False).stdout


def serve(answer: Callable[[bytes], bytes]) -> str:
    """The base URL of a server that streams what `answer` gives for a request's body, or refuses an empty one."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            events = answer(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200 if events else 401)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(events)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def first(cairn: str, folder: Path) -> None:
    import tiktoken

    bodies: list[str] = []

    def record(body: bytes) -> bytes:
        bodies.append(body.decode())
        return b""

    url = serve(record)
    encoding = tiktoken.get_encoding("o200k_base")
    sizes, right = [], 0
    for case in faults(folder):
        bodies.clear()
        run(cairn, folder, case, ["--model", "recorded", "--base-url", url])
        sizes.append(len(encoding.encode(bodies[0])))
        right += f"Diagnosis: {case['service']} |" in bodies[0]
    print(f"The first request blames the true service in {right} of {len(sizes)} cases.")
    print(f"Its whole JSON body has {min(sizes)} to {max(sizes)} tokens (o200k).")


def outcome(printed: str, truth: str) -> str:
    if not printed:
        return "The run failed | | |"
    result = json.loads(printed)
    suspects = [suspect["service"] for suspect in result["verdict"]["suspects"]]
    named = "none" if not suspects else "right" if suspects[0] == truth else "wrong"
    # Without a verdict from the model, the suspects are those of cairn's own diagnosis.
    said = f"{named}, {result['verdict']['confidence']}" if result["ending"] == "concluded" else "no verdict"
    return f"{said} | {result['steps']} | {result['clears']} | {result['usage']['input_tokens']:,}"


def runs(cairn: str, folder: Path, cases: int, url: str, flags: list[str]) -> None:
    @functools.cache
    def ask(body: bytes) -> bytes:
        request = urllib.request.Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as reply:
            return bytes(reply.read())

    flags = [*flags, "--base-url", serve(ask)]

    def both_arms(case: dict[str, str]) -> None:
        arms = [outcome(run(cairn, folder, case, flags + more), case["service"]) for more in ([], ["--clear"])]
        print(f"| {case['case']} | {' | '.join(arms)} |", flush=True)

    print("| Case | Clearing off | Steps | Clears | Input tokens | `--clear` | Steps | Clears | Input tokens |")
    print("|---" * 9 + "|", flush=True)
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        list(pool.map(both_arms, faults(folder)[:cases]))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["first", binary, data]:
            first(binary, Path(data))
        case ["runs", binary, data, count, base_url, *rest]:
            runs(binary, Path(data), int(count), base_url, rest)
        case _:
            sys.exit(__doc__)
