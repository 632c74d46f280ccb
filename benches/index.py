#!/usr/bin/env python3
"""Measures the index from bytes to verdict, cold and warm, beside `cairn patterns` and lnav.

    benches/index.py CAIRN [--records N...] [--lnav PROGRAM] [--keep FOLDER]

It generates two weeks of a shop's logs and spans, half of each, with a fault in the last half
hour. Twenty million records take 3.4 GB, and their cache 2.4 GB more.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

START, SECONDS, FAULT_SECONDS = 1_740_787_200, 14 * 86_400, 1_800
CHAIN = ["gateway", "checkout", "cart", "pricing", "ledger"]
CULPRIT = CHAIN[-1]
ROUTES = ["orders", "basket", "search", "offers", "account", "returns", "stock", "reviews"]
VERBS = ["loaded", "stored", "checked", "priced", "queued"]
VIEWS = ["overview", "changes", "log_patterns", "span_patterns", "service_edges", "records"]


def stamp(second: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def write_log(path: Path, lines: int) -> None:
    draw = random.Random(path.name).random
    statements = [f"{verb} {route} for customer" for verb in VERBS for route in ROUTES]
    second, prefix = 0, ""
    with path.open("w") as out:
        for number in range(lines):
            now = START + number * SECONDS / lines
            if int(now) != second:
                second, prefix = int(now), stamp(now)
            head = f"{prefix}.{int(now % 1 * 1000):03}Z"
            if path.stem == CULPRIT and now > START + SECONDS - FAULT_SECONDS and draw() < 0.5:
                out.write(f"{head} ERROR could not write entry {number}: no space left on device\n")
            else:
                statement = statements[int(draw() * draw() * len(statements))]
                out.write(f"{head} INFO {statement} {number} in {int(draw() * 90)}ms region=eu-{number % 4}\n")


def write_spans(path: Path, spans: int) -> None:
    """Traces of ten spans through the five services, one OTLP request a line."""
    source = random.Random(path.name)
    resources = [
        f'{{"resource":{{"attributes":[{{"key":"service.name","value":{{"stringValue":"{name}"}}}}]}},"scopeSpans":[{{"spans":['
        for name in CHAIN
    ]
    with path.open("w") as out:
        for number in range(spans // 10):
            now = START + number * SECONDS / (spans // 10)
            trace, route, start = f"{source.getrandbits(128):032x}", source.choice(ROUTES), int(now * 1e9)
            fails = now > START + SECONDS - FAULT_SECONDS and source.random() < 0.5
            status = ',"status":{"code":2}' if fails else ""
            # Real latencies have a long tail, which rollups cannot pass over.
            parts, tail = [], int(source.lognormvariate(0, 1.2) * 3_000_000)
            for hop, resource in enumerate(resources):
                nanos = (5 - hop) * 20_000_000 + tail + int(source.random() * 4_000_000)
                pair = []
                for span in (2 * hop + 1, 2 * hop + 2):
                    parent = f'"parentSpanId":"{span - 1:016x}",' if span > 1 else ""
                    begin = start + span * 1_000_000
                    end = begin + nanos - (span + 1) % 2 * 12_000_000
                    pair.append(
                        f'{{"traceId":"{trace}","spanId":"{span:016x}",{parent}"kind":{3 - span % 2},'
                        f'"name":"GET /{route}","startTimeUnixNano":"{begin}","endTimeUnixNano":"{end}"{status}}}'
                    )
                parts.append(f"{resource}{pair[0]},{pair[1]}]}}]}}")
            out.write(f'{{"resourceSpans":[{",".join(parts)}]}}\n')


def generate(folder: Path, records: int) -> None:
    if (folder / "spans.json").exists():
        return
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    for service in CHAIN:
        write_log(folder / "logs" / f"{service}.log", records // 10)
    write_spans(folder / "spans.json", records // 2)
    # The cache does not trust the times of a file that was written a moment ago.
    time.sleep(2.1)


@dataclass
class Run:
    seconds: float
    cpu: float
    mib: float
    output: str
    errors: str


def run(command: list[str | Path], home: Path) -> Run:
    environment = os.environ | {"CAIRN_HOME": str(home), "HOME": str(home)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        result = Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read(), errors.read())
    if status != 0:
        raise SystemExit(f"{command} failed: {result.errors}")
    return result


def show(name: str, result: Run, against: tuple[str, Run] | None = None) -> Run:
    ratio = f"{result.seconds / against[1].seconds:6.2f} of {against[0]}" if against else ""
    print(f"  {name:34}{result.seconds:7.2f} s {result.cpu:7.2f} s CPU {result.mib:5.0f} MiB {ratio}", flush=True)
    return result


def measure(cairn: Path, data: Path, home: Path, lnav: Path | None) -> Run:
    """Prints every figure for one folder, and returns the cold verdict."""

    def verdict(source: Path, question: str = "Why do requests fail?") -> Run:
        at = stamp(START + SECONDS - FAULT_SECONDS) + "Z"
        result = run([cairn, "run", question, "--from", source, "--at", at, "--model", "builtin", "--json"], home)
        found = json.loads(result.output)["verdict"]
        if [suspect["service"] for suspect in found["suspects"][:1]] != [CULPRIT] or "an estimated" in str(found):
            raise SystemExit(f"the verdict is wrong, or rests on a sample: {found}")
        return result

    patterns = show("patterns", run([cairn, "patterns", data], home))
    cold = show("verdict, cold", verdict(data), ("patterns", patterns))
    size = sum(entry.stat().st_size for entry in (home / "cache").rglob("*"))
    show("verdict, the same question again", verdict(data), ("cold", cold))
    show("verdict, another question", verdict(data, "What broke?"), ("cold", cold))
    for view in VIEWS:
        timings = [run([cairn, "tool", view, "--from", data, "--timing"], home).errors for _ in range(2)]
        (_, first), (opening, again) = (re.findall(r"(\d+) ms", timing) for timing in timings)
        print(f"  {view:34}{first:>7} ms, again {again} ms, after {opening} ms to open the index", flush=True)

    log = data / "logs" / f"{CHAIN[0]}.log"
    length = log.stat().st_size
    try:
        with log.open("a") as out:
            out.write(f"{stamp(START + SECONDS)}.000Z INFO loaded orders for customer 1 in 5ms region=eu-1\n" * 1000)
        show("verdict, after 1,000 more lines", verdict(data), ("cold", cold))
    finally:
        os.truncate(log, length)
    print(f"  {'the cache, after the cold verdict':34}{size / 2**20:7.0f} MiB")

    shutil.rmtree(home / "cache")
    count = ";select count(*) from all_logs"
    peer = ("lnav", show("lnav, logs alone", run([lnav, "-n", "-c", count, data / "logs"], home))) if lnav else None
    show("verdict, cold, logs alone", verdict(data / "logs"), peer)
    return cold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cairn", type=Path)
    parser.add_argument("--records", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--lnav", type=Path, default=shutil.which("lnav"))
    parser.add_argument("--keep", type=Path, help="where the generated files stay for the next run")
    args = parser.parse_args()
    colds = []
    for records in args.records:
        with tempfile.TemporaryDirectory(dir=args.keep) as scratch:
            data = (args.keep or Path(scratch)) / str(records)
            generate(data, records)
            (home := Path(scratch) / "home").mkdir()
            print(f"{records:,} records", flush=True)
            colds.append(measure(args.cairn, data, home, args.lnav))
    if len(colds) > 1:
        small, large = colds[0], colds[-1]
        print(
            f"{args.records[-1] / args.records[0]:.0f} times the data: {large.seconds / small.seconds:.1f} times "
            f"the time, {large.mib / small.mib:.1f} times the memory"
        )


if __name__ == "__main__":
    main()
