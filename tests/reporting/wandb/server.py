"""A fake Weights & Biases (W&B) server on loopback. It does just enough for the real clients, and records requests.

The clients make three kinds of request: GraphQL operations, posts to `file_stream` with a run's history and summary,
and file uploads. `Server` holds the state that tests inspect, `_Handler` answers HTTP, and `_GraphQL` does the rest.
"""

import gzip
import json
import math
import os
import re
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

# A made-up API key, of a length that the client accepts.
KEY = "k" * 40
# The user's default entity, which is W&B's term for a user or a team.
ENTITY = "nvh-team"
# The creation time of every object. No test reads it.
_CREATED_AT = "2025-01-01T00:00:00"
# W&B counts requests by the minute.
_RATE_WINDOW_SECONDS = 60
# How often the server's thread checks for shutdown. The default of 0.5 s would slow every test down.
_SHUTDOWN_POLL_SECONDS = 0.05


@dataclass
class Run:
    """What the server knows of one run.

    Attributes:
        about: The variables of its UpsertBucket operations, such as `displayName`. A bucket is W&B's term for a run.
        lines: Its history as lines of JSON, by line number.
        summary: Its latest summary.
        finished: Whether the client has closed it.
    """

    about: dict = field(default_factory=dict)
    lines: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    finished: bool = False

    @property
    def config(self):
        """The run's config as a plain dict."""
        entries = json.loads(self.about.get("config", "{}"))
        return {key: entry["value"] for key, entry in entries.items()}

    @property
    def history(self):
        """The logged steps in order, each as a dict."""
        return [json.loads(line) for _, line in sorted(self.lines.items())]


class Server(ThreadingHTTPServer):
    """The fake server. As a context manager, it serves in a background thread.

    A test sets `fault`, `latency` and `limit` to simulate trouble, and reads the other attributes.

    Attributes:
        url: The server's address.
        fault: A function from an operation's name to an HTTP error status, "hang" to never answer, or None.
        latency: The delay of every answer, in seconds.
        limit: The requests that are allowed in a minute.
        refused: The number of requests that exceeded the limit.
        requests: The operation's name and the raw bytes of every request, with its path and headers.
        runs: Each `Run`, by id.
        deleted: The ids of deleted runs.
        files: The content of each uploaded file, by URL path.
        artifacts: The fields of each artifact version, by id.
        reports: The fields of each Report, by id.
    """

    request_queue_size = 128  # The default of 5 is too few for the clients' parallel connections.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.RLock()
        self.closed = threading.Event()

        self.fault = lambda operation: None
        self.latency = 0.0
        self.limit = math.inf
        self._window_start = -math.inf
        self._window_requests = 0

        self.refused = 0
        self.requests = []
        self.runs = defaultdict(Run)
        self.deleted = set()
        self.files = {}
        self.artifacts = {}
        self.reports = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Print no traceback, because tests kill clients in the middle of a request on purpose."""

    def connect(self, monkeypatch):
        """Point the wandb client at this server and nowhere else, whatever the developer's environment says."""
        wandb_variables = [name for name in os.environ if name.startswith("WANDB_")]
        for name in [*wandb_variables, "NETRC"]:
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("WANDB_BASE_URL", self.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")

    def delete(self, run_id):
        """Delete a run, as a user would on the website. Its id can then not be used again."""
        del self.runs[run_id]
        self.deleted.add(run_id)

    def model_runs(self):
        """Return the runs of models by id, which leaves out a study's overview run."""
        with self.lock:
            return {run_id: run for run_id, run in self.runs.items() if "model" in run.config}

    def run(self, name):
        """Return the latest run of a model that has this display name."""
        matching_runs = [run for run in self.model_runs().values() if run.about["displayName"] == name]
        return matching_runs[-1]

    def splits(self):
        """Return the numbers of the splits in each model's run in logged order, by the run's display name."""
        splits_by_name = {}
        with self.lock:
            for run in self.model_runs().values():
                splits_by_name[run.about["displayName"]] = [step["split"] for step in run.history if "split" in step]
        return splits_by_name

    def versions(self, artifact_type):
        """Return the committed artifacts of a type, oldest first, each as its files' contents by name."""
        return [
            self._files_under(f"/{artifact_id}/")
            for artifact_id, artifact in self.artifacts.items()
            if artifact["artifactTypeName"] == artifact_type and artifact["state"] == "COMMITTED"
        ]

    def _files_under(self, prefix):
        return {path.removeprefix(prefix): content for path, content in self.files.items() if path.startswith(prefix)}

    def count_request(self):
        """Count a request against the rate limit. Return whether it exceeds the limit, and the reply headers."""
        now = time.monotonic()
        if now >= self._window_start + _RATE_WINDOW_SECONDS:
            self._window_start = now
            self._window_requests = 0
        self._window_requests += 1
        if self.limit == math.inf:
            return False, {}
        exceeds_limit = self._window_requests > self.limit
        if exceeds_limit:
            self.refused += 1
        headers = {
            "RateLimit-Remaining": max(0, self.limit - self._window_requests),
            "RateLimit-Reset": math.ceil(self._window_start + _RATE_WINDOW_SECONDS - now),
        }
        return exceeds_limit, headers

    def receive_file_stream(self, path, message):
        """Store the history lines and the summary in a post to .../RUN_ID/file_stream."""
        run_id = path.split("/")[-2]
        run = self.runs[run_id]
        for name, chunk in message.get("files", {}).items():
            if name == "wandb-history.jsonl":
                run.lines.update(enumerate(chunk["content"], start=chunk["offset"]))
            elif name == "wandb-summary.json":
                run.summary = json.loads(chunk["content"][-1])
        if message.get("complete"):
            run.finished = True


class _ConflictError(Exception):
    """Makes the server answer 409, as W&B does. The client retries that until it times out."""


class _Handler(BaseHTTPRequestHandler):
    """Records a request, applies the rate limit and any fault, and answers in JSON."""

    def do_POST(self):
        server = self.server
        body = self._read_body()
        operation = self._operation_name(body)
        with server.lock:
            server.requests.append((operation, f"{self.path}\n{self.headers}".encode() + body))
            exceeds_limit, headers = server.count_request()
            status = HTTPStatus.TOO_MANY_REQUESTS if exceeds_limit else server.fault(operation)
            try:
                reply = {"error": "refused"} if status else self._perform(operation, body)
            except _ConflictError as conflict:
                status = HTTPStatus.CONFLICT
                reply = {"errors": [{"message": str(conflict)}]}
        if status == "hang":
            server.closed.wait()
            return
        time.sleep(server.latency)
        self._send_json(status or HTTPStatus.OK, headers, reply)

    do_PUT = do_POST
    do_GET = do_POST

    def _read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _operation_name(self, body):
        """Return "upload", the name of a GraphQL operation, or else the end of the path, such as "file_stream"."""
        if self.command == "PUT":
            return "upload"
        endpoint = self.path.split("/")[-1]
        if endpoint == "graphql":
            return re.search(r"(?:query|mutation)\s+(\w+)", json.loads(body)["query"])[1]
        return endpoint

    def _perform(self, operation, body):
        """Apply an operation to the server's state, and return the reply."""
        if operation == "upload":
            self.server.files[unquote(self.path)] = body
            return {}
        if operation == "file_stream":
            self.server.receive_file_stream(self.path, json.loads(body))
            return {}
        method = getattr(_GraphQL(self.server), operation, None)
        if method is None:
            return {"errors": [{"message": f"The stand-in does not know {operation}"}]}
        variables = json.loads(body).get("variables") or {}
        return {"data": method(**variables)}

    def _send_json(self, status, headers, reply):
        content = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json", "Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """Print no line for a request."""


class _GraphQL:
    """The GraphQL operations. Methods and arguments have W&B's names, and each method returns the reply's `data`.

    In these names, a bucket is a run, a model is a project, and a view is a Report.
    """

    def __init__(self, server):
        self.server = server

    def Viewer(self, **_):
        viewer = {
            "id": "u",
            "entity": ENTITY,
            "username": "user",
            "email": "",
            "teams": {"edges": []},
            "flags": '{"code_saving_enabled": true}',  # rnbench must send no code even if the account asks for it.
        }
        return {"viewer": viewer}

    GetDefaultEntity = Viewer

    def ServerFeaturesQuery(self, **_):
        return {"serverInfo": {"features": []}}

    def RunResumeStatus(self, name, project, entity, **_):
        run = self.server.runs.get(name)
        bucket = None
        if run:
            bucket = {
                "id": name,
                "name": name,
                "summaryMetrics": json.dumps(run.summary),
                "historyLineCount": len(run.lines),
                "logLineCount": 0,
                "eventsLineCount": 0,
                "historyTail": json.dumps([json.dumps(step) for step in run.history[-1:]]),
                "eventsTail": "[]",
                "config": run.about["config"],
                "wandbConfig": '{"t": 1}',
            }
        return {"model": {"id": "p", "name": project, "entity": {"id": "e", "name": entity}, "bucket": bucket}}

    def Runs(self, project, filters, perPage, cursor=None, **_):
        """List a project's runs. The only filter that matches any is that for one study."""
        runs = {run_id: run for run_id, run in self.server.runs.items() if run.about["project"] == project}
        if not runs:  # A project does not exist until its first run.
            return {"project": None}
        nodes = [
            {
                "id": run_id,
                "name": run_id,
                "projectId": 1,
                "state": "finished" if run.finished else "running",
                "user": {},
                "config": run.about["config"],
                "summaryMetrics": json.dumps(run.summary),
                "systemMetrics": "{}",
            }
            for run_id, run in runs.items()
            if json.loads(filters) == {"config.study": run.config.get("study")}
        ]
        page = _page(nodes, int(cursor or 0), perPage)
        return {"project": {"runCount": len(nodes), "readOnly": False, "runs": page}}

    def UpsertBucket(self, **variables):
        run_id = variables.get("name") or variables["id"]
        if run_id in self.server.deleted:
            raise _ConflictError(f"run {run_id} was previously created and deleted; try a new run id")
        run = self.server.runs[run_id]
        run.about |= {key: value for key, value in variables.items() if value is not None}
        entity = {"id": "e", "name": variables.get("entity") or ENTITY}
        bucket = {
            "id": run_id,
            "name": run_id,
            "displayName": run.about.get("displayName"),
            "project": {"id": "p", "name": run.about["project"], "entity": entity},
            "historyLineCount": len(run.lines),
        }
        return {"upsertBucket": {"bucket": bucket}}

    def CreateRunFiles(self, run, files, **_):
        uploads = [self._upload_target(run, name) for name in files]
        return {"createRunFiles": {"runID": run, "uploadHeaders": [], "files": uploads}}

    def ArtifactType(self, **_):
        return {"project": {"artifact": None}}

    def CreateArtifact(self, input):
        """Create an artifact version, unless one with the same content exists."""
        artifact_id = f"{input['artifactCollectionName']}-{input['digest']}"
        artifact = self.server.artifacts.setdefault(artifact_id, input | {"state": "PENDING"})
        return {"createArtifact": {"artifact": {"id": artifact_id, "state": artifact["state"], "artifactSequence": {}}}}

    def CreateArtifactManifest(self, artifactID, **_):
        file = {"id": "f", **self._upload_target(f"manifests/{artifactID}", "manifest.json")}
        return {"createArtifactManifest": {"artifactManifest": {"id": artifactID, "file": file}}}

    def CreateArtifactFiles(self, input):
        nodes = [
            self._upload_target(file["artifactID"], file["name"]) | {"artifact": {"id": file["artifactID"]}}
            for file in input["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}

    def CommitArtifact(self, artifactID):
        artifact = self.server.artifacts[artifactID]
        artifact["state"] = "COMMITTED"
        return {"commitArtifact": {"artifact": {"id": artifactID, "digest": artifact["digest"]}}}

    def ArtifactByID(self, id, **_):
        stored = self.server.artifacts[id]
        entity = {"name": stored["entityName"]}
        project = {"id": "p", "internalId": "p", "name": stored["projectName"], "entity": entity}
        artifact = {
            **dict.fromkeys(("description", "metadata", "historyStep", "commitHash", "updatedAt")),
            **dict.fromkeys(("versionIndex", "ttlDurationSeconds", "size", "fileCount"), 0),
            "id": id,
            "artifactSequence": {"name": stored["artifactCollectionName"], "project": project},
            "artifactType": {"name": stored["artifactTypeName"]},
            "ttlIsInherited": False,
            "tags": [],
            "aliases": [],
            "state": stored["state"],
            "digest": stored["digest"],
            "createdAt": _CREATED_AT,
        }
        return {"artifact": artifact}

    def GetProjects(self, entity, **_):
        names = {run.about["project"] for run in self.server.runs.values()}
        common_fields = {"id": "p", "entityName": entity, "createdAt": _CREATED_AT, "isBenchmark": False, "user": None}
        return {"models": _page([common_fields | {"name": name} for name in names])}

    def ProjectViews(self, **_):
        return {"project": {"allViews": _page(self.server.reports.values())}}

    def upsertView(self, id, entityName, projectName, **fields):
        reports = self.server.reports
        report_id = id or f"report{len(reports)}"
        project = {"id": "p", "name": projectName, "entityName": entityName}
        reports[report_id] = fields | {"id": report_id, "project": project}
        return {"upsertView": {"view": reports[report_id]}}

    def _upload_target(self, folder, name):
        """Tell the client where on this server to upload a file."""
        return {"name": name, "uploadUrl": f"{self.server.url}/{folder}/{name}", "uploadHeaders": []}


def _page(nodes, start=0, size=1000):
    """Return one page of a list, in the form in which GraphQL paginates."""
    edges = [{"node": node, "cursor": str(number)} for number, node in enumerate(nodes, start=1)]
    end = start + size
    return {"edges": edges[start:end], "pageInfo": {"endCursor": str(end), "hasNextPage": end < len(edges)}}
