"""SIGKILL a server while two clients review, and check that no confirmed correction is lost.

python -m benchmarks.speed.review_kills GRAPH TABLE [--kills 20]

Both clients decide the first items of the queue, add concepts and undo their own rows, without a
pause. After each kill the file must hold every confirmed row once, and no row that was undone or
never sent. After the restart, each client repeats its interrupted request. The exit status is 1
if any check fails.
"""

import argparse
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import httpx2

from benchmarks.harness import KG, format_markdown_table, write_report
from kg.correction_rows import Correction
from kg.corrections.file import CorrectionsFile

_UNDO_FRACTION, _ADD_FRACTION = 0.25, 0.25
_REVIEW_SECONDS = (0.5, 2.0)
_TIMEOUT = 60


@dataclass(frozen=True)
class WriteRequest:
    """A request that saves `correction`, or undoes it."""

    id: str
    correction: Correction
    is_undo: bool = False


@dataclass(frozen=True)
class KillResult:
    """The counts of one kill. The last three are faults."""

    confirmed_rows: int
    confirmed_undos: int
    interrupted_writes: int
    written_but_unconfirmed: int
    lost_rows: int
    duplicate_rows: int
    unexpected_rows: int


class ReviewClient:
    """A reviewer that remembers which of its rows the server has confirmed."""

    def __init__(self, name: str, token: str) -> None:
        self._headers = {"Authorization": f"Bearer {token}", "X-Reviewer": name}
        self._rng = random.Random(name)
        self.confirmed: dict[str, Correction] = {}
        self.in_flight: WriteRequest | None = None
        self.counts: Counter[str] = Counter()

    def review_until_killed(self, url: str) -> None:
        """Repeat the interrupted request, then write until the connection fails."""
        with (
            httpx2.Client(
                base_url=f"{url}/v1/review",
                headers=self._headers,
                timeout=_TIMEOUT,
                trust_env=False,
            ) as client,
            suppress(httpx2.NetworkError, httpx2.RemoteProtocolError),
        ):
            while True:
                self.in_flight = self.in_flight or self._choose_request(client)
                self._send_request(client, self.in_flight)
                self.in_flight = None

    def _choose_request(self, client: httpx2.Client) -> WriteRequest:
        draw, request_id = self._rng.random(), secrets.token_hex(8)
        if draw < _UNDO_FRACTION and self.confirmed:
            return WriteRequest(*self._rng.choice([*self.confirmed.items()]), is_undo=True)
        if draw < 1 - _ADD_FRACTION:
            page = client.get("queue", params={"limit": 3}).raise_for_status().json()
            if page["items"]:
                item = self._rng.choice(page["items"])
                actions = {"prerequisite": ["accept", "reject"], "duplicate": ["merge"]}
                action = self._rng.choice(actions.get(item["kind"], ["add", "remove"]))
                ids = [concept["id"] for concept in item["concepts"]]
                return WriteRequest(request_id, Correction(action, *ids))
        return WriteRequest(request_id, Correction("add", f"concept {request_id}"))

    def _send_request(self, client: httpx2.Client, request: WriteRequest) -> None:
        path = f"corrections/{request.id}"
        if request.is_undo:
            client.delete(path).raise_for_status()
            del self.confirmed[request.id]
            self.counts["undos"] += 1
            return
        response = client.put(path, json=asdict(request.correction))
        if response.status_code != 409 and response.raise_for_status().json()["is_own"]:
            self.confirmed[request.id] = request.correction
            self.counts["rows"] += 1


def run_and_kill(command: list[str], token: str, clients: list[ReviewClient], delay: float) -> None:
    """Start the server, let `clients` review for `delay` seconds, and kill it."""
    environment = os.environ | {"KG_TOKEN": token}
    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server,
    ):
        try:
            assert server.stdout
            url = server.stdout.readline().removeprefix("Serving at ").strip()
            if not url:
                sys.exit("The server did not start.")
            reviews = [pool.submit(client.review_until_killed, url) for client in clients]
            time.sleep(delay)
        finally:
            server.kill()
        for review in reviews:
            review.result()


def check_file(path: Path, clients: list[ReviewClient]) -> KillResult:
    """Compare the file with what `clients` were told, and reset their counts."""
    rows, counts = Counter(CorrectionsFile(path).read_rows()), Counter[str]()
    requests = [client.in_flight for client in clients if client.in_flight]
    undoing = {request.id for request in requests if request.is_undo}
    confirmed = {id_: row for client in clients for id_, row in client.confirmed.items()}
    required = {row for id_, row in confirmed.items() if id_ not in undoing}
    saving = {request.correction for request in requests if not request.is_undo}
    for client in clients:
        counts += client.counts
        client.counts.clear()
    unconfirmed = rows.keys() - confirmed.values()
    return KillResult(
        confirmed_rows=counts["rows"],
        confirmed_undos=counts["undos"],
        interrupted_writes=len(requests),
        written_but_unconfirmed=len(unconfirmed & saving),
        lost_rows=len(required - rows.keys()),
        duplicate_rows=rows.total() - len(rows),
        unexpected_rows=len(unconfirmed - saving),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("table")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("-o", "--output", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    token, rng, results = secrets.token_hex(16), random.Random(0), []
    clients = [ReviewClient(f"reviewer-{number}", token) for number in (1, 2)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "corrections.csv"
        command = [*KG, "serve", arguments.graph, arguments.table, "--port", "0"]
        command += ["--corrections", str(path)]
        for _ in range(arguments.kills):
            run_and_kill(command, token, clients, rng.uniform(*_REVIEW_SECONDS))
            results.append(asdict(check_file(path, clients)))
    totals = {name: sum(result[name] for result in results) for name in results[0]}
    header = ["kills", *(name.replace("_", " ") for name in totals)]
    table = format_markdown_table(header, [[len(results), *totals.values()]])
    write_report(arguments.output / "review_kills", table, results)
    fault_count = totals["lost_rows"] + totals["duplicate_rows"] + totals["unexpected_rows"]
    sys.exit(fault_count > 0 or not totals["confirmed_rows"])


if __name__ == "__main__":
    main()
