"""Makes the README's pictures by running the real program in a pseudo-terminal.

    pip install pillow pyte
    cargo build --release && python3 assets/pictures.py

It needs the DejaVu fonts (on Debian, fonts-dejavu-core and fonts-dejavu-extra).
"""

import os
import select
import subprocess
import sys
import tempfile
import termios
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyte  # type: ignore[import-not-found, unused-ignore]
from PIL import Image, ImageColor, ImageDraw, ImageFont  # type: ignore[import-not-found, unused-ignore]

ASSETS = Path(__file__).resolve().parent
FONT_SIZE, CELL, MARGIN = 15, (9, 18), 12
FRAME_SECONDS = 0.1
DIM, BLINK, NORMAL, STEADY = 2, 5, 22, 25


@dataclass(frozen=True)
class Theme:
    background: str
    foreground: str
    colours: tuple[str, ...]

    def colour(self, name: str) -> str:
        """pyte gives the first sixteen colours of the 256 as xterm's values."""
        known = ("cd0000", "00cd00", "cdcd00", "0000ee", "cd00cd", "00cdcd")
        return self.colours[known.index(name)] if name in known else self.foreground


DARK = Theme("#16181d", "#d7dae0", ("#f07178", "#98c379", "#e5c07b", "#61afef", "#d68fe8", "#56c2cf"))


class Screen(pyte.Screen):  # type: ignore[misc, unused-ignore]
    """pyte has no dim text, so it is kept as blinking text, which bough never draws."""

    def select_graphic_rendition(self, *codes: int, **_: Any) -> None:
        stand_ins: dict[tuple[int, ...], tuple[int, ...]] = {(DIM,): (BLINK,), (NORMAL,): (NORMAL, STEADY)}
        super().select_graphic_rendition(*stand_ins.get(codes, codes))


class Terminal:
    """A program in a terminal of its own, with no environment but a scratch home."""

    def __init__(self, command: list[str], size: tuple[int, int], home: str, **variables: str) -> None:
        self.screen = Screen(*size)
        self.stream = pyte.ByteStream(self.screen)
        self.frames: list[Any] = []
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, size[::-1])
        environment = {"HOME": home, "TERM": "xterm-256color", "PATH": os.defpath, **variables}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave, env=environment, cwd=home
        )
        os.close(slave)

    def watch(self, seconds: float) -> None:
        """Lets time pass, and keeps a frame for each tenth of a second."""
        for _ in range(round(seconds / FRAME_SECONDS)):
            end = time.monotonic() + FRAME_SECONDS
            while select.select([self.master], [], [], max(end - time.monotonic(), 0.005))[0]:
                self.stream.feed(os.read(self.master, 1 << 16))
            self.frames.append([[self.screen.buffer[y][x] for x in range(self.screen.columns)] for y in self.rows()])

    def rows(self) -> range:
        return range(self.screen.lines)

    def until(self, text: str) -> None:
        for _ in range(300):
            if any(text in line for line in self.screen.display):
                return
            self.watch(FRAME_SECONDS)
        raise TimeoutError("\n".join([f"{text!r} never came:", *self.screen.display]))

    def press(self, keys: str, then: float) -> None:
        for key in keys:
            os.write(self.master, key.encode())
            self.watch(FRAME_SECONDS)
        self.watch(then)

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        os.close(self.master)


@cache
def font(family: str, bold: bool, italic: bool) -> Any:
    style = "Bold" * bold + "Oblique" * italic
    return ImageFont.truetype(f"{family}{'-' * bool(style)}{style}.ttf", FONT_SIZE)


@cache
def tile(cell: Any, theme: Theme) -> Any:
    ink, paper = ImageColor.getrgb(theme.colour(cell.fg)), ImageColor.getrgb(theme.background)
    if cell.blink:
        ink = tuple(round(0.58 * a + 0.42 * b) for a, b in zip(ink, paper))
    if cell.reverse:
        ink, paper = paper, ink
    image = Image.new("RGB", CELL, paper)
    pen = ImageDraw.Draw(image)
    is_line = "\u2500" <= cell.data <= "\u259f"
    pen.text((0, 0), cell.data, ink, font("DejaVuSansMono", cell.bold and not is_line, cell.italics and not is_line))
    if cell.underscore:
        pen.line((0, CELL[1] - 2, CELL[0], CELL[1] - 2), ink)
    return image


def picture(frame: Any, theme: Theme) -> Any:
    size = (len(frame[0]) * CELL[0] + 2 * MARGIN, len(frame) * CELL[1] + 2 * MARGIN)
    image = Image.new("RGB", size, theme.background)
    for y, row in enumerate(frame):
        for x, cell in enumerate(row):
            image.paste(tile(cell, theme), (MARGIN + x * CELL[0], MARGIN + y * CELL[1]))
    return image


def animate(frames: list[Any], path: Path) -> None:
    images = [picture(frame, DARK) for frame in frames]
    samples = images[:: max(len(images) // 12, 1)]
    strip = Image.new("RGB", (images[0].width, images[0].height * len(samples)))
    for index, image in enumerate(samples):
        strip.paste(image, (0, index * image.height))
    palette = strip.quantize(96, method=Image.Quantize.MAXCOVERAGE)
    first, *rest = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    first.save(path, save_all=True, append_images=rest, duration=1000 * FRAME_SECONDS, loop=0, optimize=True)


def tour(terminal: Terminal) -> Any:
    """Edits and approves the demo's booking, then looks back. Returns the frame with the held call."""
    terminal.until("a approve")
    terminal.watch(2.5)
    held = terminal.frames[-1]
    terminal.press("e", 0.8)
    terminal.press("\x15Palm Court", 0.6)
    terminal.press("\r", 2.2)
    terminal.press("a", 0)
    terminal.until("DONE")
    terminal.watch(2)
    terminal.press("j", 2)
    terminal.press("F2" + "k" * 13, 2.5)
    return held


def main() -> None:
    bough = Path(sys.argv[1] if sys.argv[1:] else ASSETS.parent / "target/release/bough").resolve()
    with tempfile.TemporaryDirectory() as home:
        terminal = Terminal([str(bough), "demo"], (150, 36), home)
        try:
            held = tour(terminal)
        finally:
            terminal.close()
    picture(held, DARK).save(ASSETS / "screen.png", optimize=True)
    animate(terminal.frames[2:], ASSETS / "demo.gif")


if __name__ == "__main__":
    main()
