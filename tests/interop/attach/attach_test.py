"""Real frameworks under `bough attach`: observe, deny, edit and replay."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from model import Asked, Json, Model

DENIED = "Denied by the operator."
PROGRAMS = [
    "pydantic openai-chat:gpt-4o-mini plain",
    "pydantic openai-chat:gpt-4o-mini stream",
    "pydantic anthropic:claude-haiku-4-5 stream",
    "pydantic google:gemini-2.5-flash plain",
    "adk gemini-2.5-flash plain",
    "adk gemini-2.5-flash stream",
    "agents_sdk gpt-4o-mini plain",
    "agents_sdk gpt-4o-mini stream",
]
QUIET = {"DO_NOT_TRACK": "1", "NO_GCE_CHECK": "True", "PYDANTIC_AI_NO_BANNER": "1", "PYTHONDONTWRITEBYTECODE": "1"}


class Trip:
    """One program, its model and its scratch folder."""

    def __init__(self, program: str, model: Model, folder: Path) -> None:
        name, *arguments = program.split()
        self.command = [sys.executable, str(Path(__file__).with_name(f"with_{name}.py")), *arguments]
        self.model, self.folder, self.ledger = model, folder, folder / "ledger"
        url = f"http://127.0.0.1:{model.server_port}"
        self.keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "dummy-key-0123456789")
        self.env = {"HOME": str(folder), "LEDGER": str(self.ledger), **QUIET}
        self.env |= {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url}
        self.ledger.touch()

    def attach(self, record: str, *flags: str, decision: Json = None, wait: float = 0) -> list[Json]:
        """Returns the events. Each held call gets `decision` after `wait` seconds."""
        command = [
            os.environ["BOUGH"],
            "attach",
            "--control",
            "--quiet",
            "--record",
            record,
            *flags,
            "--",
            *self.command,
        ]
        pipe, events = subprocess.PIPE, []
        with subprocess.Popen(
            command, cwd=self.folder, env=self.env | self.keys, stdin=pipe, stdout=pipe, bufsize=0
        ) as bough:
            assert bough.stdin and bough.stdout
            for event in map(json.loads, bough.stdout):
                events.append(event)
                if event["type"] == "held":
                    time.sleep(wait)
                    bough.stdin.write(json.dumps({"hold": event["hold"], **decision}).encode() + b"\n")
        assert bough.returncode == 0
        return events

    def booked(self) -> list[str]:
        return self.ledger.read_text().splitlines()

    def last(self, role: str) -> Asked:
        return [asked for asked in self.model.requests if asked.role == role][-1]


@pytest.fixture(params=PROGRAMS)
def trip(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Trip]:
    with Model() as model:
        threading.Thread(target=model.serve_forever, args=(0.05,), daemon=True).start()
        yield Trip(request.param, model, tmp_path)
        model.shutdown()


def of(events: list[Json], kind: str) -> list[Json]:
    return [event for event in events if event["type"] == kind]


def test_observe_and_replay(trip: Trip) -> None:
    events = trip.attach("run")
    arguments = {call["call"]: list(call["arguments"].values()) for call in of(events, "call")}
    children = of(events, "start")[1:]
    assert [child["agent"] for child in children] == ["researcher", "researcher", "booker"]
    assert all(
        arguments[child["link"]["call"]] == [child["text"]] and "guess" not in child["link"] for child in children
    )
    assert (trip.booked(), len(of(events, "request")), len(trip.model.requests)) == (["Blue Bay"], 9, 9)

    trip.keys = {}
    again = trip.attach("again", "--replay", "run", decision={"op": "approve"})
    assert (trip.booked(), len(of(again, "held")), len(trip.model.requests)) == (["Blue Bay"] * 2, 6, 9)
    assert of(again, "end")[-1]["text"] == of(events, "end")[-1]["text"]


def test_deny(trip: Trip) -> None:
    events = trip.attach("run", "--deny", "tool:book_hotel or tool:researcher args:Kannur")
    assert (trip.booked(), trip.last("booker").results) == ([], [DENIED])
    assert trip.last("manager").results[:2] == [DENIED, "Kochi: 29 C and sunny."]
    assert [start["agent"] for start in of(events, "start")[1:]] == ["researcher", "booker"]


def test_edit_after_keep_alives(trip: Trip) -> None:
    trip.attach(
        "run", "--ask", "tool:book_hotel", decision={"op": "approve", "arguments": {"hotel": "Palm Court"}}, wait=1.5
    )
    assert (trip.booked(), trip.last("booker").calls) == (["Palm Court"], [{"hotel": "Blue Bay"}])
    [result] = trip.last("booker").results
    assert "changed the arguments" in result and result.endswith("Booked Palm Court.")
