"""Generated talks and captions, with the names that they show and when."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from momentloc.media.frames import read_frames

SYLLABLES = "ka lo mer tin sha vo ril den pu zar bel nor qui fa gos hem ja wick tor ella".split()
WORDS = """growth budget market review design plan supply risk energy customer quality target region service delay
    forecast training safety contract survey network storage launch price demand result method season""".split()
POINTER = [(0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)]


@dataclass(frozen=True)
class Style:
    size: tuple[int, int]
    font: str  # a file that Pillow finds among the system's fonts; empty for its own
    letter_pixels: int
    paper: str
    ink: str
    is_centred: bool

    def letters(self, factor: float = 1) -> ImageFont.FreeTypeFont:
        pixels = round(factor * self.letter_pixels)
        return ImageFont.truetype(self.font, pixels) if self.font else ImageFont.load_default(pixels)


TUNING = Style((960, 540), "DejaVuSans.ttf", 22, "white", "black", False)
# No setting was chosen on these.
STYLES = (
    Style((1280, 720), "DejaVuSerif.ttf", 26, "#14284b", "#f0e6c8", False),
    Style((854, 480), "", 17, "#f4efe2", "#505050", True),
    Style((1920, 1080), "DejaVuSansCondensed-BoldOblique.ttf", 30, "#1e5a32", "white", True),
    Style((540, 960), "DejaVuSansMono.ttf", 18, "black", "#50e678", False),
)


@dataclass(frozen=True)
class Shown:
    text: str
    start: float
    end: float


def name(rng: random.Random) -> str:
    return " ".join("".join(rng.choices(SYLLABLES, k=rng.randint(2, 3))).title() for _ in range(2))


def deck(rng: random.Random, count: int) -> Iterator[tuple[list[str], str]]:
    """Each slide's lines, and the name that only it shows. Every fourth is the one before with one digit changed."""
    lines: list[str] = []
    for number in range(count):
        if number % 4 == 3:
            room = lines[-1][:-1] + rng.choice([digit for digit in "0123456789" if digit != lines[-1][-1]])
            lines = [*lines[:-1], room]
            yield lines, room
            continue
        bullets = [" ".join(rng.sample(WORDS, rng.randint(2, 4))).capitalize() for _ in range(3)]
        own = name(rng)
        naming = [f"Led by {own.split()[0]}", f"{own.split()[1]} this year"] if number % 4 == 1 else [f"By {own}"]
        lines = [" ".join(rng.sample(WORDS, 2)).title(), *bullets, *naming, f"Room {rng.randint(1000, 9999)}"]
        yield lines, own


def write_talk(path: Path, seed: int, style: Style, count: int, slide_seconds: int, camera: Path | None) -> list[Shown]:
    """One frame a second. With a `camera` as its inset, the talk also has a pointer, a clock and sensor noise."""
    rng = random.Random(seed)
    slides = list(deck(rng, count))
    pages = (_page(lines, style) for lines, _ in slides)
    frames = (page for page in pages for _ in range(slide_seconds))
    _write(path, _disturbed(frames, style, rng, camera) if camera else frames, style.size, fps=1)
    return [Shown(own, at * slide_seconds, (at + 1) * slide_seconds) for at, (_, own) in enumerate(slides)]


def write_captions(path: Path, seed: int, style: Style, footage: Path, seconds: int) -> list[Shown]:
    """A name with a dark outline over the footage, for 2 s in every 5."""
    rng = random.Random(seed)
    shown = [Shown(name(rng), start, start + 2) for start in range(2, seconds - 1, 5)]
    width, height = style.size

    def frames() -> Iterator[Image.Image]:
        for index, picture in zip(range(4 * seconds), read_frames(footage, 4), strict=False):
            frame = Image.fromarray(picture).resize(style.size)
            for caption in shown:
                if caption.start <= index / 4 < caption.end:
                    place = width / 8, height * 0.8
                    ImageDraw.Draw(frame).text(
                        place, caption.text, "white", style.letters(), stroke_width=1, stroke_fill="black"
                    )
            yield frame

    frame_count = _write(path, frames(), style.size, fps=4)
    return [caption for caption in shown if caption.end <= frame_count / 4]


def _page(lines: list[str], style: Style) -> Image.Image:
    page = Image.new("RGB", style.size, style.paper)
    draw = ImageDraw.Draw(page)
    left = style.size[0] * (0.5 if style.is_centred else 0.08)
    anchor = "ma" if style.is_centred else "la"
    draw.text((left, style.size[1] * 0.1), lines[0], style.ink, style.letters(1.7), anchor)
    for row, line in enumerate(lines[1:]):
        draw.text(
            (left, style.size[1] * 0.25 + 1.6 * row * style.letter_pixels), line, style.ink, style.letters(), anchor
        )
    draw.text((left, style.size[1] * 0.92), "Annual Meeting", style.ink, style.letters(0.7), anchor)
    return page


def _disturbed(pages: Iterable[Image.Image], style: Style, rng: random.Random, camera: Path) -> Iterator[Image.Image]:
    width, height = style.size
    inset_size = width // 4, height // 4
    insets = [Image.fromarray(picture).resize(inset_size) for picture in read_frames(camera, 2)]
    noise = np.random.default_rng(0).normal(0, 3, (height + 64, width, 1)).astype(np.int16)
    letters = style.letters(0.8)
    rests_until = 0
    for second, page in enumerate(pages):
        frame = page.copy()
        frame.paste(insets[second % len(insets)], (width - inset_size[0], height - inset_size[1]))
        draw = ImageDraw.Draw(frame)
        draw.text((width - 10, 10), f"10:{second // 60 % 60:02}:{second % 60:02}", style.ink, letters, "ra")
        if second >= rests_until:
            x, y = rng.uniform(0.05, 0.7) * width, rng.uniform(0.1, 0.7) * height
            rests_until = second + rng.choice([1, 1, 1, 2, 3, 5, 20])
        draw.polygon([(x + right, y + down) for right, down in POINTER], "white", "black")
        offset = rng.randrange(64)
        yield Image.fromarray((np.asarray(frame) + noise[offset : offset + height]).clip(0, 255).astype(np.uint8))


def _write(path: Path, frames: Iterable[Image.Image], size: tuple[int, int], fps: int) -> int:
    """Returns the number of frames."""
    count = 0
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", fps, {"crf": "34", "preset": "superfast", "g": "10"})
        stream.width, stream.height = size
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
            count += 1
        file.mux(stream.encode())
    return count
