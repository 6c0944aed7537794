"""The researcher's MCP server. Its tools say that they are read-only, so bough runs them unasked."""

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

CITIES = {
    "Kannur": ("29 °C and sunny", ["Blue Bay Resort", "Lighthouse Inn"]),
    "Kochi": ("27 °C with heavy showers", ["Harbour House", "Spice Lane Hotel"]),
    "Goa": ("32 °C and humid", ["Palm Court"]),
}

server = FastMCP("research")


def look_up(location: str) -> tuple[str, list[str]]:
    for city, facts in CITIES.items():
        if city.lower() in location.lower():
            return facts
    raise ToolError(f"Nothing is known of {location}. Try one of: {', '.join(CITIES)}.")


@server.tool(annotations={"readOnlyHint": True})
def check_weather(location: str) -> str:
    """Get the weekend forecast for a city."""
    return f"{location}: {look_up(location)[0]}."


@server.tool(annotations={"readOnlyHint": True})
def list_hotels(location: str) -> list[str]:
    """List a city's hotels with free rooms, the best first."""
    return look_up(location)[1]


if __name__ == "__main__":
    server.run(show_banner=False)
