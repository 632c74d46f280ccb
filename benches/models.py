#!/usr/bin/env python3
"""What a model is sent first, and how it does, on a folder of labelled incidents.

The folder holds one folder for each case, and labels.tsv with the columns case, at and service.

  benches/models.py first CAIRN FOLDER             needs `pip install tiktoken`
  benches/models.py runs CAIRN FOLDER CASES FLAG...   the first CASES faults, clearing off and on
"""

import csv
import http.server
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

QUESTION = "What is the cause of the incident?"
# What a cached and an output token usually cost beside a fresh one.
CACHED, OUTPUT = 0.1, 8


def faults(folder: Path) -> list[dict[str, str]]:
    with (folder / "labels.tsv").open() as labels:
        rows = csv.DictReader(labels, delimiter="\t")
        return [row for row in rows if row["service"] not in ("", "-", "none")]


def run(cairn: str, folder: Path, case: dict[str, str], flags: list[str]) -> str:
    """Runs in a home of its own, so that no earlier session gives a lead."""
    command = [cairn, "run", QUESTION, "--from", str(folder / case["case"]), "--at", case["at"], "--json"]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"CAIRN_HOME": home}
        return subprocess.run(command + flags, env=environment, capture_output=True, text=True, check=False).stdout


def first(cairn: str, folder: Path) -> None:
    import tiktoken

    bodies: list[str] = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            bodies.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_error(401)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    encoding = tiktoken.get_encoding("o200k_base")
    sizes, right = [], 0
    for case in faults(folder):
        bodies.clear()
        run(cairn, folder, case, ["--model", "recorded", "--base-url", f"http://127.0.0.1:{server.server_port}/v1"])
        sizes.append(len(encoding.encode(bodies[0])))
        right += f"Diagnosis: {case['service']} |" in bodies[0]
    print(f"The first request blames the true service in {right} of {len(sizes)} cases.")
    print(f"Its whole JSON body has {min(sizes)} to {max(sizes)} tokens (o200k).")


def runs(cairn: str, folder: Path, cases: int, flags: list[str]) -> None:
    print("| Case | Clearing | First suspect | Confidence | Calls | Clears | Input | Cached | Output | Bill | Seconds |")
    print("|---" * 11 + "|")
    for case in faults(folder)[:cases]:
        for arm, more in [("off", []), ("on", ["--clear"])]:
            start = time.monotonic()
            outcome = json.loads(run(cairn, folder, case, flags + more) or "null")
            if outcome is None:
                print(f"| {case['case']} | {arm} | the run failed |", flush=True)
                continue
            verdict = outcome["verdict"]
            suspects = [suspect["service"] for suspect in verdict["suspects"]]
            named = "none" if not suspects else "right" if suspects[0] == case["service"] else "wrong"
            sent, cached, written = (outcome["usage"][f"{kind}_tokens"] for kind in ("input", "cached", "output"))
            bill = round(sent - cached + CACHED * cached + OUTPUT * written)
            row = [case["case"], arm, named, verdict["confidence"], outcome["tool_calls"], outcome["clears"]]
            row += [sent, cached, written, bill, round(time.monotonic() - start)]
            print("| " + " | ".join(map(str, row)) + " |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["first", binary, data]:
            first(binary, Path(data))
        case ["runs", binary, data, count, *rest]:
            runs(binary, Path(data), int(count), rest)
        case _:
            sys.exit(__doc__)
