"""Google ADK: sub-agents as AgentTools."""

import asyncio

import trip
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode  # type: ignore[attr-defined]
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

researcher = LlmAgent(name="researcher", model=trip.MODEL, instruction=trip.RESEARCHER, tools=[trip.check_weather])
booker = LlmAgent(name="booker", model=trip.MODEL, instruction=trip.BOOKER, tools=[trip.book_hotel])
manager = LlmAgent(
    name="manager", model=trip.MODEL, instruction=trip.MANAGER, tools=[AgentTool(researcher), AgentTool(booker)]
)


async def main() -> None:
    runner = InMemoryRunner(manager)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    async for event in runner.run_async(
        user_id="user",
        session_id=session.id,
        new_message=types.UserContent(trip.TASK),
        run_config=RunConfig(streaming_mode=StreamingMode.SSE if trip.STREAMS else StreamingMode.NONE),
    ):
        if event.is_final_response() and event.content and event.content.parts:
            answer = event.content.parts[0].text
    print(answer)


asyncio.run(main())
