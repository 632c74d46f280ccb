#!/usr/bin/env python3
"""Measures the time and the peak memory of `cairn run` on a generated Kubernetes capture.

    benches/cluster.py CAIRN [PODS]     (default: 5,000)

The capture is written three times: as `kubectl get -o json`, `get -o yaml` and `describe` print it.
It has 10 pods for each Deployment and Service, 50 for each node and 500 for each namespace. The
selector of one Service has a typing error, and the run fails unless the verdict names that Service.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing import Process
from pathlib import Path
from typing import Any

Json = dict[str, Any]
REPLICAS = 10
BROKEN = "app-3"
CREATED = "2025-03-04T09:00:00Z"
STARTED = "Tue, 04 Mar 2025 09:00:00 +0000"
HASH = "5d8f7c9b6d"
CONDITIONS = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
ENVIRONMENT = {f"SETTING_{number}": f"value-{number}" for number in range(8)}
TOLERATED = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]


def resource(api: str, kind: str, name: str, metadata: Json, **fields: Any) -> Json:
    usual = {"creationTimestamp": CREATED, "name": name, "resourceVersion": "48211", "uid": f"uid-of-{kind}-{name}"}
    return {"apiVersion": api, "kind": kind, "metadata": usual | metadata, **fields}


def owned_by(kind: str, name: str) -> Json:
    owner = {"apiVersion": "apps/v1", "controller": True, "kind": kind, "name": name, "uid": f"uid-of-{kind}-{name}"}
    return {"ownerReferences": [owner]}


def pod_spec(app: str) -> Json:
    probe = {"failureThreshold": 3, "httpGet": {"path": "/health", "port": 8080, "scheme": "HTTP"},
             "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1}
    container = {
        "env": [{"name": name, "value": value} for name, value in ENVIRONMENT.items()],
        "image": f"registry.example/{app}:1.0", "imagePullPolicy": "IfNotPresent", "livenessProbe": probe,
        "name": "app", "ports": [{"containerPort": 8080, "protocol": "TCP"}], "readinessProbe": probe,
        "resources": {"limits": {"memory": "128Mi"}, "requests": {"cpu": "50m", "memory": "64Mi"}},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
    return {"containers": [container], "dnsPolicy": "ClusterFirst", "restartPolicy": "Always",
            "schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30}


def described_container(app: str, status: str) -> str:
    probe = "http-get http://:8080/health delay=0s timeout=1s period=10s #success=1 #failure=3"
    environment = "".join(f"      {name}:  {value}\n" for name, value in ENVIRONMENT.items())
    return (f"    Image:      registry.example/{app}:1.0\n    Port:       8080/TCP\n    Host Port:  0/TCP\n{status}"
            "    Limits:\n      memory:  128Mi\n    Requests:\n      cpu:      50m\n      memory:   64Mi\n"
            f"    Liveness:   {probe}\n    Readiness:  {probe}\n    Environment:\n{environment}    Mounts:     <none>\n")


def node(number: int) -> tuple[Json, str]:
    name, room = f"node-{number}", {"cpu": "16", "memory": "64Gi", "pods": "110"}
    ready = {"lastHeartbeatTime": CREATED, "lastTransitionTime": CREATED, "status": "True", "type": "Ready"}
    status = {"allocatable": room, "capacity": room, "conditions": [ready]}
    amounts = "".join(f"  {key}:  {value}\n" for key, value in room.items())
    return resource("v1", "Node", name, {}, spec={}, status=status), f"""\
Name:               {name}
Roles:              <none>
Labels:             <none>
Annotations:        <none>
CreationTimestamp:  {STARTED}
Taints:             <none>
Unschedulable:      false
Conditions:
  Type    Status  LastHeartbeatTime                 LastTransitionTime                Reason        Message
  ----    ------  -----------------                 ------------------                ------        -------
  Ready   True    {STARTED}   {STARTED}   KubeletReady  kubelet is posting ready status
Capacity:
{amounts}Allocatable:
{amounts}Events:             <none>
"""


def pod(number: int, app: str, namespace: str) -> tuple[Json, str]:
    name, host = f"{app}-{HASH}-{number:05}", f"node-{number // 50}"
    address = f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"
    tolerations = [{"effect": "NoExecute", "key": key, "operator": "Exists", "tolerationSeconds": 300} for key in TOLERATED]
    container = {"containerID": f"containerd://{number:064x}", "image": f"registry.example/{app}:1.0",
                 "imageID": f"registry.example/{app}@sha256:{number:064x}", "name": "app", "ready": True,
                 "restartCount": 0, "started": True, "state": {"running": {"startedAt": CREATED}}}
    status = {"conditions": [{"lastTransitionTime": CREATED, "status": "True", "type": kind} for kind in CONDITIONS],
              "containerStatuses": [container], "phase": "Running", "podIP": address, "podIPs": [{"ip": address}],
              "qosClass": "Burstable", "startTime": CREATED}
    metadata = {"labels": {"app": app, "pod-template-hash": HASH}, "namespace": namespace}
    spec = pod_spec(app) | {"nodeName": host, "tolerations": tolerations}
    running = f"    State:          Running\n      Started:      {STARTED}\n    Ready:          True\n    Restart Count:  0\n"
    conditions = "".join(f"  {kind:28}True\n" for kind in CONDITIONS)
    return resource("v1", "Pod", name, metadata | owned_by("ReplicaSet", f"{app}-{HASH}"), spec=spec, status=status), f"""\
Name:             {name}
Namespace:        {namespace}
Priority:         0
Node:             {host}/192.0.2.1
Start Time:       {STARTED}
Labels:           app={app}
                  pod-template-hash={HASH}
Annotations:      <none>
Status:           Running
IP:               {address}
IPs:
  IP:           {address}
Controlled By:  ReplicaSet/{app}-{HASH}
Containers:
  app:
    Container ID:   {container["containerID"]}
    Image ID:       {container["imageID"]}
{described_container(app, running)}Conditions:
  Type                        Status
{conditions}Volumes:                      <none>
QoS Class:                    Burstable
Node-Selectors:               <none>
Tolerations:                  {TOLERATED[0]}:NoExecute op=Exists for 300s
                              {TOLERATED[1]}:NoExecute op=Exists for 300s
Events:                       <none>
"""


def workload(app: str, namespace: str) -> Iterator[tuple[Json, str]]:
    metadata, labels = {"namespace": namespace}, {"app": app}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec(app)}}
    status = dict.fromkeys(["availableReplicas", "readyReplicas", "replicas"], REPLICAS)
    template = f"Pod Template:\n  Labels:  app={app}\n  Containers:\n   app:\n{described_container(app, '')}  Volumes:      <none>\n"
    yield resource("apps/v1", "Deployment", app, metadata, spec=spec, status=status | {"updatedReplicas": REPLICAS}), f"""\
Name:                   {app}
Namespace:              {namespace}
CreationTimestamp:      {STARTED}
Labels:                 <none>
Annotations:            <none>
Selector:               app={app}
Replicas:               {REPLICAS} desired | {REPLICAS} updated | {REPLICAS} total | {REPLICAS} available | 0 unavailable
StrategyType:           RollingUpdate
{template}OldReplicaSets:  <none>
NewReplicaSet:   {app}-{HASH} ({REPLICAS}/{REPLICAS} replicas created)
Events:          <none>
"""
    yield resource("apps/v1", "ReplicaSet", f"{app}-{HASH}", metadata | owned_by("Deployment", app), spec=spec, status=status), f"""\
Name:           {app}-{HASH}
Namespace:      {namespace}
Selector:       app={app}
Labels:         <none>
Annotations:    <none>
Controlled By:  Deployment/{app}
Replicas:       {REPLICAS} current / {REPLICAS} desired
Pods Status:    {REPLICAS} Running / 0 Waiting / 0 Succeeded / 0 Failed
{template}Events:         <none>
"""
    selected = app.replace("app", "ap") if app == BROKEN else app
    ports = [{"port": 80, "protocol": "TCP", "targetPort": 8080}]
    yield resource("v1", "Service", app, metadata, spec={"ports": ports, "selector": {"app": selected}, "type": "ClusterIP"}), f"""\
Name:              {app}
Namespace:         {namespace}
Labels:            <none>
Annotations:       <none>
Selector:          app={selected}
Type:              ClusterIP
IP Family Policy:  SingleStack
IP:                172.16.0.1
Port:              <unset>  80/TCP
TargetPort:        8080/TCP
Endpoints:         {"" if app == BROKEN else "10.0.0.1:8080,10.0.0.2:8080,10.0.0.3:8080 + 7 more..."}
Session Affinity:  None
Events:            <none>
"""


def objects(pods: int) -> Iterator[tuple[Json, str]]:
    """Each object, and what `describe` prints of it."""
    for number in range(pods):
        app, namespace = f"app-{number // REPLICAS}", f"team-{number // 500}"
        if number % 50 == 0:
            yield node(number // 50)
        if number % REPLICAS == 0:
            yield from workload(app, namespace)
        yield pod(number, app, namespace)


def yaml_lines(value: Json) -> Iterator[str]:
    for key, member in value.items():
        if isinstance(member, dict) and member:
            yield f"{key}:"
            yield from (f"  {line}" for line in yaml_lines(member))
        elif isinstance(member, list):
            yield f"{key}:"
            for item in member:
                yield from (f"{'  ' if index else '- '}{line}" for index, line in enumerate(yaml_lines(item)))
        else:
            is_plain = isinstance(member, str) and member[0].islower()
            yield f"{key}: {member if is_plain else json.dumps(member)}"


def generate(folder: Path, pods: int) -> None:
    items, descriptions = zip(*objects(pods))
    listing = {"apiVersion": "v1", "items": list(items), "kind": "List"}
    (folder / "json").write_text(json.dumps(listing, indent=4))
    (folder / "yaml").write_text("\n".join(yaml_lines(listing)) + "\n")
    (folder / "describe").write_text("\n\n".join(descriptions))


def measure(cairn: str, capture: Path) -> None:
    command = [cairn, "run", "What is broken?", "--json", "--from", str(capture)]
    start = time.monotonic()
    child = subprocess.Popen(command, env=os.environ | {"CAIRN_HOME": str(capture.parent / "home")},
                             stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = child.stdout.read() if child.stdout else b""
    _, _, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - start
    print(f"{capture.name:9}{capture.stat().st_size / 2**20:6.1f} MiB read{seconds:7.2f} s{usage.ru_maxrss / 1024:6.0f} MiB peak")
    verdict = json.loads(output)["verdict"]
    if [suspect.get("object") for suspect in verdict["suspects"][:1]] != [f"Service/{BROKEN}"]:
        sys.exit(f"wrong verdict: {verdict['cause']}")


def main(cairn: str, pods: str = "5000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        # A child inherits its parent's peak memory, so another process generates the capture.
        generator = Process(target=generate, args=(Path(folder), int(pods)))
        generator.start()
        generator.join()
        for form in ("json", "yaml", "describe"):
            measure(cairn, Path(folder) / form)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
