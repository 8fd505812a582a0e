"""A real `graphlemon serve` process in a scratch folder, confined and durable as it is by default."""

import json
import os
import select
import subprocess
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from pydantic_core import to_json
from support.hubs import PATIENCE, SETTLED

from graphlemon.client.hub_client import HubClient
from graphlemon.client.launch import spawn_hub
from graphlemon.home import Home


@contextmanager
def scratch():
    # /tmp is often held in memory, where a durable commit would cost nothing.
    with tempfile.TemporaryDirectory(prefix="graphlemon-bench-", dir="/var/tmp") as folder:
        yield Path(folder).resolve()


class Agent:
    """A shell script, the cheapest process there is, so that it hides none of graphlemon's own cost.

    It finds its own folder in `$1`. By writing a line to `$1/bell` it tells the benchmark that it is running.
    """

    def __init__(self, folder, script):
        self.folder = folder / "agent"
        self.folder.mkdir()
        (self.folder / "agent.sh").write_text(script)
        os.mkfifo(self.folder / "bell")
        self.command = ["/bin/sh", str(self.folder / "agent.sh"), str(self.folder)]
        self.settings = {
            "agent": "shell",
            "agents": {"shell": {"command": self.command}},
            "sandbox": {"writable": [str(self.folder)]},
        }

    def answers(self, step, answer):
        """What `cat "$1/$GRAPHLEMON_STEP"` prints."""
        (self.folder / step).write_text(f"```json\n{json.dumps(answer)}\n```\n")

    def run_bare(self, cwd, node, step="code"):
        names = {"PATH": os.environ["PATH"], "GRAPHLEMON_NODE": node, "GRAPHLEMON_STEP": step}
        subprocess.run(self.command, cwd=cwd, env=names, input=b"Do it.", stdout=subprocess.PIPE, check=True)

    @contextmanager
    def rings(self):
        """The block ends when the bell has rung."""
        with (self.folder / "bell").open("r+b", buffering=0) as bell:
            yield
            assert select.select([bell], [], [], PATIENCE)[0], "The agent never rang."
            bell.readline()


class Hub:
    """Nothing of the user's is in reach: it has a fresh HOME, and of their environment only PATH."""

    def __init__(self, folder, **settings):
        self.home = Home(folder / "home")
        (user := folder / "user").mkdir(parents=True, exist_ok=True)
        settings = {"port": 0, "home": str(self.home.root), "notify": {"desktop": False}, **settings}
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(user)} | {
            f"GRAPHLEMON_{key.upper()}": value if isinstance(value, str) else to_json(value).decode()
            for key, value in settings.items()
        }

    def __enter__(self):
        self.process = spawn_hub(self.home, environ=self.environ)
        self._address = urlsplit(HubClient(self.home).url).netloc
        self._headers = {"authorization": f"Bearer {self.home.token()}", "content-type": "application/json"}
        self._connection = HTTPConnection(self._address, timeout=PATIENCE)
        return self

    def __exit__(self, *_):
        self._connection.close()
        self.process.terminate()
        self.process.wait(PATIENCE)

    def family(self):
        """The hub's process, then its children."""
        process = psutil.Process(self.process.pid)
        return [process, *process.children(recursive=True)]

    def processor_ms(self):
        """So far, by part. Ask at rest, when no child is about to end."""
        own, *children = (each.cpu_times() for each in self.family())
        ended = own.children_user + own.children_system
        return Counter(
            {
                "the hub's Python": 1000 * own.user,
                "the hub's system calls": 1000 * own.system,
                "other processes": 1000 * (ended + sum(sum(each[:4]) for each in children)),
            }
        )

    def send(self, method, path, body=None):
        """The answer's bytes, over a connection that is kept open."""
        connection = self._connection
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # The hub has hung up on an idle connection.
        return self._answer(connection, method, path, body).read()

    def get(self, path):
        return json.loads(self.send("GET", path))

    def post(self, path, **body):
        return json.loads(self.send("POST", path, body))

    @contextmanager
    def stream(self, path):
        """The data of each server-sent event, as bytes."""
        with closing(HTTPConnection(self._address, timeout=PATIENCE)) as connection:
            answer = self._answer(connection, "GET", path, None)
            yield (line[5:] for line in answer if line.startswith(b"data:"))

    def add_lane(self, lane_id, folder, **fields):
        owned = {"owned_paths": [f"{lane_id}.txt"], "worktree_path": str(folder)}
        self.post("/lanes", lane_id=lane_id, lane_type="write", original_brief="Do it.", **owned, **fields)

    def lanes_at_rest(self):
        self.send("GET", "/pending?wait=200")

    def check_completed(self):
        unfinished = [lane for lane in self.get("/lanes") if lane["status"] != "completed"]
        assert not unfinished, (unfinished[0], self.get("/pending"))

    def submit(self, repo, goal="Greet the world", **fields):
        made = self.post("/api/goals", target_folder_path=str(repo), goal_text=goal, **fields)
        return made["task"]["task_id"]

    def settle(self, task_id, status="done"):
        with self.stream(f"/api/tasks/{task_id}/events?last_event_id=0") as events:
            for event in map(json.loads, events):
                if event["event_type"] == "task_status_changed" and event["payload"]["to"] in SETTLED:
                    break
        assert event["payload"]["to"] == status, self.get(f"/api/tasks/{task_id}")["task"]

    def _answer(self, connection, method, path, body):
        connection.request(method, path, None if body is None else to_json(body), self._headers)
        answer = connection.getresponse()
        assert answer.status < 300, f"{method} {path}: {answer.status} {answer.read()}"
        return answer
