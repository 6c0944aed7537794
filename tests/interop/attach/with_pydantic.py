"""Pydantic AI: each sub-agent runs inside a plain tool of its parent."""

from collections.abc import AsyncIterable

import trip
from pydantic_ai import Agent


async def drain(_: object, events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


async def run(agent: Agent, task: str) -> str:
    return (await agent.run(task, event_stream_handler=drain if trip.STREAMS else None)).output


async def researcher(task: str) -> str:
    """Researches a city."""
    return await run(Agent(trip.MODEL, instructions=trip.RESEARCHER, tools=[trip.check_weather]), task)


async def booker(task: str) -> str:
    """Books a hotel."""
    return await run(Agent(trip.MODEL, instructions=trip.BOOKER, tools=[trip.book_hotel]), task)


manager = Agent(trip.MODEL, instructions=trip.MANAGER, tools=[researcher, booker])
print(manager.run_sync(trip.TASK, event_stream_handler=drain if trip.STREAMS else None).output)
