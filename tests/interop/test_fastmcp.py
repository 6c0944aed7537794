"""bough as the client of real FastMCP servers: the trip with a model over HTTP, and awkward tools on both transports."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

BOUGH = os.environ["BOUGH"]
HERE = Path(__file__).parent
TRIP = HERE.parent.parent / "scenarios/trip/scenario.toml"
BOOKING = {"hotel_name": "Blue Bay Resort", "dates": "2027-03-06 to 2027-03-08"}
TOKEN = "dummy-token-0123456789"


def bough(folder, *args, **env):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    return subprocess.run(
        [BOUGH, *map(str, args)],
        check=False,
        env=env,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def results(run):
    events = map(json.loads, run.stdout.splitlines())
    return [(event["status"], event.get("text", "")) for event in events if event["type"] == "result"]


class TripModel(BaseHTTPRequestHandler):
    """Streams Chat Completions. Each agent makes its calls, then repeats their results."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        instructions, task = messages[0]["content"], messages[1]["content"]
        if "trip manager" in instructions:
            turns = [
                [("researcher", {"message": city}) for city in ("Kannur", "Kochi")],
                [("booker", {"message": "Go."})],
            ]
        elif "You are the researcher" in instructions:
            turns = [[(tool, {"location": task}) for tool in ("check_weather", "list_hotels")]]
        else:
            turns = [[("book_hotel", {**BOOKING, "confirm": True})]]
        turn = sum(message["role"] == "assistant" for message in messages)
        if turn < len(turns):
            functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in turns[turn]]
            deltas = [
                {"tool_calls": [{"index": n, "id": f"call_{turn}_{n}", "function": f}]} for n, f in enumerate(functions)
            ]
        else:
            deltas = [{"content": message["content"] + " "} for message in messages if message["role"] == "tool"]
        choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": "stop"}]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for choice in choices:
            self.wfile.write(f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


@pytest.fixture
def trip(tmp_path):
    """The variables that the trip needs."""
    with ThreadingHTTPServer(("127.0.0.1", 0), TripModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}/v1"
        yield {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "sk-dummy-0123456789", "LEDGER": str(tmp_path / "ledger")}
        model.shutdown()


def test_the_trip_books_once_and_replays_without_servers(tmp_path, trip):
    run = bough(tmp_path, "run", TRIP, "--allow", "tool:book_hotel", "--record", "trip.jsonl", **trip)
    assert run.returncode == 0, run.stderr
    for fact in ["Kannur: 29 °C and sunny.", "Harbour House", "CONFIRMED: Blue Bay Resort"]:
        assert fact in run.stdout
    replay = bough(tmp_path, "replay", "trip.jsonl")
    assert (replay.returncode, replay.stdout) == (0, run.stdout), replay.stderr
    assert json.loads((tmp_path / "ledger").read_text()) == BOOKING


def test_the_trip_researches_unasked_but_books_nothing(tmp_path, trip):
    run = bough(tmp_path, "run", TRIP, **trip)
    assert run.returncode == 3, run.stderr
    assert "heavy showers" in run.stdout and "Denied by the operator." in run.stdout
    assert not (tmp_path / "ledger").exists()


def test_check_shows_what_the_manager_reaches(tmp_path):
    check = bough(tmp_path, "check", TRIP)
    assert check.returncode == 0, check.stderr
    assert "reaches book_hotel  through booker" in check.stdout
    assert "check_weather  server research · read-only" in check.stdout


@pytest.fixture
def http_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, port = listener.fileno(), listener.getsockname()[1]
        server = subprocess.Popen([sys.executable, HERE / "fastmcp_server.py", str(fd)], pass_fds=[fd])
    yield f"http://127.0.0.1:{port}"
    server.kill()
    server.wait()


@pytest.fixture(params=["stdio", "http"])
def server(request):
    """The keys of a `[servers]` entry."""
    if request.param == "http":
        return f'url = "{request.getfixturevalue("http_url")}/mcp"\nheaders = {{ x-token = "{TOKEN}" }}'
    return f'command = "python3"\nargs = [\'{HERE / "fastmcp_server.py"}\']\nenv = {{ TOKEN = "{TOKEN}" }}'


def run_calls(folder, server, *calls):
    """Runs an agent that makes these calls in turn, each a tool and its arguments in TOML."""
    conditions = ["", *(f'after = "{tool}", outcome = "any"' for tool, _ in calls)]
    steps = "".join(
        f'[[agents.a.script]]\nwhen = {{ {when} }}\ncalls = [{{ tool = "{tool}", arguments = {{ {arguments} }} }}]\n'
        for when, (tool, arguments) in zip(conditions, calls, strict=False)
    )
    (folder / "s.toml").write_text(f'root = "a"\n[agents.a]\ntools = ["s.*"]\n{steps}[servers.s]\n{server}\n')
    return bough(folder, "run", "s.toml", "Go.", "--json", "--allow", "tool:*")


def test_each_kind_of_result_reaches_the_model_once(tmp_path, server):
    run = run_calls(tmp_path, server, ("add", f"a = {2**53}, b = 1"), ("picture", ""), ("token", ""), ("fail", ""))
    *done, (status, text) = results(run)
    assert done == [
        ("done", str(2**53 + 1)),
        ("done", "[an image of type image/png, left out]"),
        ("done", "You gave [masked]."),
    ]
    assert status == "failed" and "the shelf is empty" in text
    assert TOKEN not in run.stdout + run.stderr


def test_a_time_out_cancels_the_call_and_keeps_the_server(tmp_path, server):
    marker = f"marker = '{tmp_path / 'cancelled'}'"
    hung, after = results(run_calls(tmp_path, server + "\ntimeout = 3", ("hang", marker), ("await_file", marker)))
    assert hung[0] == "timed_out" and after == ("done", "It is there.")


def test_a_crash_leaves_the_outcome_unknown(tmp_path, server):
    crashed, after = results(run_calls(tmp_path, server, ("crash", ""), ("add", "a = 1, b = 2")))
    assert crashed[0] == "unknown" and "not known whether" in crashed[1]
    assert after[0] == "failed" and "not sent" in after[1]


def test_a_wrong_path_gets_a_hint(tmp_path, http_url):
    run = run_calls(tmp_path, f'url = "{http_url}"', ("add", "a = 1, b = 2"))
    assert run.returncode == 2 and "HTTP 404" in run.stderr and "usually ends in /mcp" in run.stderr
