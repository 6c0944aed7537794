"""The benchmark's survey on the OpenAI Agents SDK, over Responses."""

import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled


def weather(town: str) -> str:
    """Gets the weather in a town."""
    return f"{town}: 29 C and sunny."


set_tracing_disabled(True)
scout = Agent[None]("scout", instructions="You are the scout.", model="gpt-4o-mini", tools=[function_tool(weather)])
delegate = scout.as_tool("scout", "Reports on a town.")
manager = Agent[None]("manager", instructions="You are the manager.", model="gpt-4o-mini", tools=[delegate])
print(Runner.run_sync(manager, sys.argv[1], max_turns=1000).final_output)
