"""The booker's MCP server. Its tool has a side effect, a line in a ledger, so bough holds each call."""

import json
import os

from fastmcp import FastMCP

server = FastMCP("booking")


@server.tool
def book_hotel(hotel_name: str, dates: str, confirm: bool) -> str:
    """Book a hotel. This spends money. Without confirm, it only gives a quote."""
    if not confirm:
        return f"QUOTE: {hotel_name} is free for {dates}. Nothing is booked yet."
    with open(os.environ["LEDGER"], "a", encoding="utf-8") as ledger:
        print(json.dumps({"hotel_name": hotel_name, "dates": dates}), file=ledger)
    return f"CONFIRMED: {hotel_name} for {dates}."


if __name__ == "__main__":
    server.run(show_banner=False)
