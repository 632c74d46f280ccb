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


def outcome(printed: str, truth: str) -> str:
    if not printed:
        return "The run failed | | |"
    result = json.loads(printed)
    suspects = [suspect["service"] for suspect in result["verdict"]["suspects"]]
    named = "none" if not suspects else "right" if suspects[0] == truth else "wrong"
    # Without a verdict from the model, the suspects are those of cairn's own diagnosis.
    said = f"{named}, {result['verdict']['confidence']}" if result["ending"] == "concluded" else "no verdict"
    return f"{said} | {result['steps']} | {result['clears']} | {result['usage']['input_tokens']:,}"


def runs(cairn: str, folder: Path, cases: int, flags: list[str]) -> None:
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
        case ["runs", binary, data, count, *rest]:
            runs(binary, Path(data), int(count), rest)
        case _:
            sys.exit(__doc__)
