"""The OpenAI Agents SDK on the Responses API: sub-agents through as_tool, and the root chained by response id."""

import asyncio

import trip
from agents import Agent, Runner, function_tool, set_tracing_disabled

# It would upload traces to OpenAI, whatever the base URL.
set_tracing_disabled(True)
on_stream = (lambda _: None) if trip.STREAMS else None
researcher = Agent(
    "researcher", model=trip.MODEL, instructions=trip.RESEARCHER, tools=[function_tool(trip.check_weather)]
)
booker = Agent("booker", model=trip.MODEL, instructions=trip.BOOKER, tools=[function_tool(trip.book_hotel)])
staff = [agent.as_tool(agent.name, agent.name, on_stream=on_stream) for agent in (researcher, booker)]
manager = Agent("manager", model=trip.MODEL, instructions=trip.MANAGER, tools=[*staff])


async def main() -> None:
    if not trip.STREAMS:
        print((await Runner.run(manager, trip.TASK, auto_previous_response_id=True)).final_output)
        return
    result = Runner.run_streamed(manager, trip.TASK, auto_previous_response_id=True)
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main())
