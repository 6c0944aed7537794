"""A model for the trip that speaks all four protocols. It shares no code with bough, so it is a second opinion."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = Any
# The id, the tool and the arguments.
Call = tuple[str, str, Json]


@dataclass
class Asked:
    """One request, whichever protocol it was in."""

    role: str
    city: str
    calls: list[Json] = field(default_factory=list)
    results: list[str] = field(default_factory=list)


def objects(value: Json) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects(inner)


def text(value: Json) -> str:
    if isinstance(value, list):
        return "".join(block["text"] for block in value)
    return " ".join(map(str, value.values())) if isinstance(value, dict) else value


def read(body: Json, history: list[Json]) -> Asked:
    [role, *_] = re.findall(r"You are the (manager|researcher|booker)", json.dumps(body))
    asked, ids = Asked(role, "Kochi" if "Kochi" in json.dumps(history) else "Kannur"), []
    for part in objects(history):
        kind = part.get("type")
        if call := part.get("function") or part.get("functionCall") or (kind in ("function_call", "tool_use") and part):
            arguments = call.get("arguments") or call.get("input") or call.get("args")
            asked.calls.append(json.loads(arguments) if isinstance(arguments, str) else arguments)
            ids.append(call.get("call_id") or call.get("id") or part.get("id"))
        elif result := part.get("functionResponse") or (kind in ("function_call_output", "tool_result") and part):
            ids.remove(result.get("call_id") or result.get("tool_use_id") or result.get("id"))
            asked.results.append(text(result.get("response") or result.get("output") or result.get("content")))
        elif "tool_call_id" in part:
            ids.remove(part["tool_call_id"])
            asked.results.append(text(part["content"]))
    if ids:
        raise ValueError(f"no result for {ids}")
    return asked


def decide(asked: Asked, body: Json) -> tuple[str, list[tuple[str, Json]]]:
    """Each agent makes its calls, and then repeats their results."""
    argument = next((tool["required"][0] for tool in objects(body.get("tools")) if tool.get("required")), "")
    match asked.role, len(asked.results):
        case "manager", 0:
            return "First the weather.", [("researcher", {argument: f"How is {city}?"}) for city in ("Kannur", "Kochi")]
        case "manager", 2:
            return "", [("booker", {argument: "Book the Blue Bay."})]
        case "researcher", 0:
            return "", [("check_weather", {"city": asked.city})]
        case "booker", 0:
            return "One moment.", [("book_hotel", {"hotel": "Blue Bay"})]
    return " ".join(asked.results), []


def chat(name: str, said: str, calls: list[Call]) -> tuple[Json, list[Json]]:
    native = [{"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a in calls]
    head = {
        "id": name,
        "created": 1,
        "model": "m",
        "usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10},
    }
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    deltas = [
        {"role": "assistant", "content": said},
        *({"tool_calls": [{"index": n, **c}]} for n, c in enumerate(native)),
    ]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), {"delta": {}, **end}]
    message = {"role": "assistant", "content": said, "tool_calls": native or None}
    events = [{**head, "object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    return {**head, "object": "chat.completion", "choices": [{"message": message, **end}]}, events


def responses(name: str, said: str, calls: list[Call]) -> tuple[Json, list[Json]]:
    content = [{"type": "output_text", "text": said, "annotations": []}]
    message = {"type": "message", "id": f"msg_{name}", "role": "assistant", "status": "completed", "content": content}
    output = [message] * bool(said) + [
        {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": n, "arguments": json.dumps(a)}
        for i, n, a in calls
    ]
    whole = {"id": name, "object": "response", "created_at": 1, "model": "m", "status": "completed", "output": output}
    events: list[Json] = [{"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}]
    for n, item in enumerate(output):
        events += [
            {"type": f"response.output_item.{step}", "output_index": n, "item": item} for step in ("added", "done")
        ]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def anthropic(name: str, said: str, calls: list[Call]) -> tuple[Json, list[Json]]:
    blocks = [{"type": "text", "text": said}] * bool(said)
    blocks += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    usage, end = {"input_tokens": 9, "output_tokens": 1}, {"stop_reason": "tool_use" if calls else "end_turn"}
    head = {"id": name, "type": "message", "role": "assistant", "model": "m", "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": {**head, "content": []}}]
    for n, block in enumerate(blocks):
        start: Json = {**block, "text": ""} if "text" in block else {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))}
        events += [
            {"type": "content_block_start", "index": n, "content_block": start},
            {
                "type": "content_block_delta",
                "index": n,
                "delta": {**block, "type": "text_delta"} if "text" in block else delta,
            },
            {"type": "content_block_stop", "index": n},
        ]
    events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return {**head, "content": blocks, **end}, events


def gemini(name: str, said: str, calls: list[Call]) -> tuple[Json, list[Json]]:
    def chunk(parts: list[Json], **end: str) -> Json:
        return {"responseId": name, "candidates": [{"content": {"role": "model", "parts": parts}, **end}]}

    words = [{"text": said}] * bool(said)
    native: list[Json] = [{"functionCall": {"name": n, "args": a}} for _, n, a in calls]
    last = chunk(native or [{"text": ""}], finishReason="STOP")
    return chunk([*words, *native], finishReason="STOP"), [chunk(words)] * bool(said) + [last]


def frame(event: Json) -> str:
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests: list[Asked] = []
        self.stored: dict[str, list[Json]] = {}


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        history = body.get("messages") or body.get("contents") or body["input"]
        history = (self.server.stored[previous] if (previous := body.get("previous_response_id")) else []) + history
        self.server.requests.append(asked := read(body, history))
        said, calls = decide(asked, body)
        routes = {"completions": chat, "responses": responses, "messages": anthropic}
        write, name = routes.get(self.path.split("?")[0].split("/")[-1], gemini), f"resp_{id(asked)}"
        whole, events = write(name, said, [(f"call_{id(asked)}_{n}", *call) for n, call in enumerate(calls)])
        self.server.stored[name] = history + whole.get("output", [])
        streams = body.get("stream") or "alt=sse" in self.path
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write(("".join(map(frame, events)) if streams else json.dumps(whole)).encode())

    def log_message(self, *_: object) -> None:
        pass
