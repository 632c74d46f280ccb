#!/usr/bin/env python3
"""Compares the counts that cairn has OpenSearch make with those that it makes from the same lines in a file.

    benches/pushdown.py CAIRN FOLDER [LINES]     (default: 5,000,000)

It needs root and the `opensearch` that `.ci/backends` installs. FOLDER keeps the file and the index for the next run.
A proxy counts the lines that OpenSearch sends. The run fails unless every count is equal and under 1% were sent.
"""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

PORT = 19200
AT = "2024-05-06T07:00:00Z"
START_MILLIS = 1_714_977_000_000
MILLIS = 45 * 60 * 1000
BATCH = 10_000
# Service, level, message, and how often it is written before and after the trouble begins.
STATEMENTS = [
    ("edge", "INFO", "routed request {}", 300, 300),
    ("edge", "INFO", "closed connection {}", 90, 90),
    ("edge", "WARN", "upstream slow, took {}ms", 1, 30),
    ("cart", "INFO", "served order {}", 200, 120),
    ("cart", "INFO", "cache miss for key {}", 40, 40),
    ("cart", "DEBUG", "cache miss for key {}", 15, 15),
    ("cart", "ERROR", "no connection for order {}: pool exhausted", 0, 80),
    ("stock", "INFO", "reserved item {}", 150, 150),
    ("stock", "INFO", "served order {}", 30, 30),
    ("stock", "INFO", "rebuilt shelf {}", 0.2, 0.2),
    ("stock", "ERROR", "unknown item {}", 0.05, 0.05),
    ("mail", "INFO", "queued digest {}", 20, 0),
]
# Each is written once, at this share of the time. The last has every word of a common line.
SINGLES = {
    0.31: ("stock", "INFO", "switched to the standby database"),
    0.66: ("cart", "FATAL", "pool supervisor crashed"),
    0.72: ("cart", "INFO", "served order {} from a stale replica"),
}
CALLS: list[tuple[str, dict[str, str]]] = [
    ("overview", {}),
    ("log_patterns", {}),
    ("log_patterns", {"from": "06:41:07", "to": "06:52:29"}),
    ("log_patterns", {"from": "06:59:00", "to": "07:10:13"}),
]


def generate(count: int) -> Iterator[str]:
    rng = random.Random(1)
    onset = count * 2 // 3
    statements = [statement[:3] for statement in STATEMENTS]
    chosen = rng.choices(statements, [statement[3] for statement in STATEMENTS], k=onset)
    chosen += rng.choices(statements, [statement[4] for statement in STATEMENTS], k=count - onset)
    for share, single in SINGLES.items():
        chosen[int(share * count)] = single
    for number, (service, level, message) in enumerate(chosen):
        millis, text = START_MILLIS + number * MILLIS // count, message.format(number * 7 % 9973)
        yield f'{{"@timestamp":{millis},"service":"{service}","level":"{level}","message":"{text}"}}\n'


def send(method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
    connection = HTTPConnection("127.0.0.1", PORT, timeout=300)
    connection.request(method, path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    return reply.status, reply.read()


def wait_for_opensearch() -> None:
    for _ in range(360):
        try:
            if send("GET", "/_cluster/health?wait_for_status=yellow")[0] == 200:
                return
        except OSError:
            pass
        time.sleep(0.5)
    sys.exit("OpenSearch did not start: see server.log")


def load(file: Path, count: int) -> None:
    if json.loads(send("GET", "/logs/_count")[1]).get("count") == count and file.exists():
        return
    with file.open("w") as out:
        out.writelines(generate(count))
    fields = {"@timestamp": {"type": "date", "format": "epoch_millis"}, "message": {"type": "text"},
              "level": {"type": "keyword"}, "service": {"type": "keyword"}}
    settings = {"number_of_shards": 1, "number_of_replicas": 0, "refresh_interval": -1, "translog.durability": "async"}
    send("DELETE", "/logs")
    send("PUT", "/logs", json.dumps({"settings": settings, "mappings": {"properties": fields}}).encode())
    action, lock = b'{"index":{}}\n', threading.Lock()

    def work(lines: Iterator[bytes]) -> None:
        while True:
            with lock:
                batch = list(islice(lines, BATCH))
            if not batch:
                return
            _, reply = send("POST", "/logs/_bulk?filter_path=errors", action + action.join(batch))
            assert reply == b'{"errors":false}', reply

    with file.open("rb") as lines, ThreadPoolExecutor() as pool:
        list(pool.map(work, [lines, lines]))
    send("POST", "/logs/_flush")
    send("POST", "/logs/_refresh")


class Proxy(BaseHTTPRequestHandler):
    """Notes the lines in each reply."""

    replies: ClassVar[list[int]] = []

    def forward(self) -> None:
        status, body = send(self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.replies.append(body.count(b'"_source":'))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = forward

    def log_message(self, format: str, *args: Any) -> None:
        pass


def views(cairn: str, home: Path, arguments: list[str]) -> list[str]:
    """The results of CALLS. As an MCP server, cairn answers them all from one fetch."""
    command, environment = [cairn, "mcp", "--at", AT, *arguments], os.environ | {"CAIRN_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        def ask(method: str, **message: Any) -> Any:
            assert server.stdin and server.stdout
            print(json.dumps({"jsonrpc": "2.0", "method": method, **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"] if "id" in message else None

        client = {"name": "benchmark", "version": "1"}
        ask("initialize", id=0, params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        ask("notifications/initialized")
        results = [ask("tools/call", id=number, params={"name": name, "arguments": given})
                   for number, (name, given) in enumerate(CALLS, 1)]
    return [result["content"][0]["text"] for result in results]


def counts(view: str) -> set[tuple[str, str]]:
    """Each figure as it is written, so that an estimate differs by its `~`."""
    templates = re.findall(r"^t\d+ ×(\S+) \S+ (.*?) \|", view, re.MULTILINE)
    volumes = re.findall(r"^ *(\w+): (~?[\d,]+ logs?(?: \(\S+ errors?\))?)", view, re.MULTILINE)
    total = re.findall(r"^(log_patterns): (?:all )?(\S+) records", view, re.MULTILINE)
    return {(name, count) for count, name in templates} | set(volumes) | set(total)


def main() -> None:
    cairn, folder = sys.argv[1], Path(sys.argv[2]).resolve()
    count = int(sys.argv[3]) if len(sys.argv) > 3 else 5_000_000
    (folder / "home").mkdir(parents=True, exist_ok=True)
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    source = f"type = 'opensearch'\nurl = 'http://127.0.0.1:{proxy.server_port}'\nindex = 'logs'\ntimeout_seconds = 300"
    (folder / "home/config.toml").write_text(f"[sources.opensearch]\n{source}\n")
    with subprocess.Popen([Path(__file__).parents[1] / ".ci/start-backend", "opensearch", folder]) as server:
        try:
            wait_for_opensearch()
            load(folder / "logs.jsonl", count)
            started = time.monotonic()
            live = views(cairn, folder / "home", [])
            seconds = time.monotonic() - started
        finally:
            server.terminate()
    filed = views(cairn, folder / "home", ["--offline", "--from", str(folder / "logs.jsonl")])
    (folder / "views.txt").write_text("\n\n".join(live + filed))

    pairs = [(counts(one), counts(other)) for one, other in zip(live, filed)]
    different = [figure for one, other in pairs for figure in sorted(one ^ other)]
    equal, fetched = sum(len(one & other) for one, other in pairs), sum(Proxy.replies)
    print(f"{equal} counts are equal, and {len(different)} are on one side only", *different, sep="\n")
    print(f"{fetched:,} of {count:,} lines fetched ({fetched / count:.2%}), in {len(Proxy.replies)} requests and {seconds:.0f} s")
    sys.exit(0 if equal and not different and fetched * 100 < count else 1)


if __name__ == "__main__":
    main()
