"""Runs one omp turn over the WebSocket, and asks here about each approval: client.py FOLDER PROMPT"""

import json
import os
import sys

from websockets.sync.client import connect

with connect(os.environ["LEMON_OMP_URL"], max_size=None) as socket:

    def send(method: str, **params: object) -> None:
        socket.send(json.dumps({"type": "req", "id": method, "method": method, "params": params}))

    send("connect", auth={"token": os.environ["LEMON_OMP_TOKEN"]}, owner=f"python:{os.getpid()}")
    for frame in map(json.loads, socket):
        kind, payload = frame.get("event") or frame.get("id") or frame["type"], frame.get("payload")
        if "error" in frame:
            print(frame["error"]["message"], file=sys.stderr)
            if kind != "exec.approval.resolve":
                sys.exit(1)
        elif kind == "hello-ok":
            send("omp.sessions.start", cwd=os.path.abspath(sys.argv[1]), prompt=sys.argv[2], approvalMode="write")
        elif kind == "omp.sessions.start":
            send("omp.sessions.wait", ids=[payload["session"]["id"]])
        elif kind == "exec.approval.requested":
            is_yes = input(f"{payload['tool']}\n{payload['action']['details']}\nRun it? [y/N] ") == "y"
            send("exec.approval.resolve", approvalId=payload["approvalId"], decision="approve_once" if is_yes else "deny")
        elif kind == "omp.sessions.wait":
            session = payload["sessions"][0]
            print(session["result"] or session["error"], f"(${session['usage']['cost']})")
            send("omp.sessions.close", id=session["id"])
        elif kind == "omp.sessions.close":
            break
