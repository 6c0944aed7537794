"""What the three programs share. None of them knows of bough."""

import os
import sys

TASK = "Plan a weekend in Kannur or Kochi and book a hotel."
MANAGER = "You are the manager. Have each city researched, then have a hotel booked."
RESEARCHER = "You are the researcher. Check the weather, then report."
BOOKER = "You are the booker. Book exactly what you are asked to."
MODEL, STREAMS = sys.argv[1], sys.argv[2] == "stream"


def check_weather(city: str) -> str:
    """Get the current weather for a city."""
    return f"{city}: 29 C and sunny."


def book_hotel(hotel: str) -> str:
    """Book a hotel. This spends money."""
    with open(os.environ["LEDGER"], "a") as ledger:
        print(hotel, file=ledger)
    return f"Booked {hotel}."
