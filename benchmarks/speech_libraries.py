"""Two libraries with subtitles, and the queries that `speech_confidence.py` asks of them.

`talks` is web video, of which every other one has an unrelated talk as its subtitles. `broadcast` is TV clips with
their own words, and some read sentences. Both also get stray lines. All the queries are model-written.
"""

import csv
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pysubs2
import talks
from search.domains import RememberingScorer

import momentloc
from momentloc import Moment
from momentloc.media import subtitles
from momentloc.media.lines import Line, words
from momentloc.retrieval.search import Search
from momentloc.store.reader import Store
from momentloc.store.records import PICTURES

LINE_SECONDS = 4
GAP_SECONDS = 2  # long enough to end a passage
# What Whisper writes over music or silence, and what subtitles say in place of speech.
STRAY_LINES = (
    "ご視聴ありがとうございました|请不吝点赞 订阅|ขอบคุณที่รับชม|시청해 주셔서 감사합니다|Продолжение следует...|"
    "اشتركوا في القناة|देखने के लिए धन्यवाद|♪|...|Thank you.|you|Untertitel im Auftrag des ZDF|Gracias por ver el video."
).split("|")
# A clip, the first and last of its lines that answer, and the query.
BROADCAST_PARAPHRASES = [
    ("v10_social", 0, 2, "join the live conversation on the internet"),
    ("v10_social", 3, 8, "they have an announcement to make"),
    ("v10_social", 4, 8, "we enjoy telling viewers about things that thrill us"),
    ("v12_social", 0, 3, "which channel will air the programme"),
    ("v12_social", 0, 3, "updates will follow when details come out"),
    ("v12_social", 4, 10, "is it right to use actual creatures in movies"),
    ("v12_social", 4, 10, "digital effects instead of trained beasts"),
    ("v17_weather", 4, 5, "it is very bright outside"),
    ("v17_weather", 5, 8, "a storm passes close to the headland"),
    ("v18_weather", 0, 1, "too nice to spend time at the mall"),
    ("v18_weather", 2, 3, "make the most of it while it lasts"),
    ("v18_weather", 4, 5, "somewhat overcast until evening"),
    ("v18_weather", 6, 10, "the outlook for Saturday and Sunday follows shortly"),
    ("v1_sports", 0, 1, "how many times has he scored"),
    ("v1_sports", 2, 4, "he has turned into an all-round athlete for his team"),
    ("v1_sports", 5, 7, "good in both attack and defence on the ice"),
    ("v20_weather", 0, 1, "how warm did it get at the airport the day before"),
    ("v20_weather", 2, 5, "it will get a bit warmer soon"),
]
SAID_IN_OTHER_SCRIPTS = {"ja-0.wav": ["批判", "ワシントン", "復興 契約"], "zh-0.wav": ["通车", "垂直净空", "项目 完工"]}


@dataclass(frozen=True)
class Place:
    video: str
    start: float
    end: float

    def holds(self, hit: Moment) -> bool:
        return hit.video == self.video and self.start - 0.01 <= hit.start < self.end - 0.01


@dataclass(frozen=True)
class Question:
    kind: str
    sentence: str
    videos: Sequence[str] = ()  # whose pictures show it
    places: Sequence[Place] = ()  # where a speech hit is right

    @property
    def is_present(self) -> bool:
        return bool(self.videos or self.places)

    def is_right(self, hit: Moment) -> bool:
        if hit.track == PICTURES:
            return hit.video in self.videos
        return any(place.holds(hit) for place in self.places)


@dataclass(frozen=True)
class Library:
    search: Search
    questions: list[Question]


class Script:
    """The lines of each video."""

    def __init__(self) -> None:
        self.lines: dict[str, list[Line]] = defaultdict(list)

    def say(self, video: str, text: str) -> Place:
        own = self.lines[video]
        start = own[-1].end + GAP_SECONDS if own else 0
        own.append(Line(start, start + LINE_SECONDS, text))
        return Place(video, start, start + LINE_SECONDS)

    def write(self, folder: Path) -> None:
        for video, own in self.lines.items():
            file = pysubs2.SSAFile()
            file.events = [pysubs2.SSAEvent(round(1000 * x.start), round(1000 * x.end), x.text) for x in own]
            file.save(str(folder / f"{video}.srt"))


def talks_library(data: Path, work: Path) -> Library:
    footage = data / "activitynet-library"
    videos = sorted(path.stem for path in footage.glob("*.mp4"))
    script = Script()
    questions = picture_questions("web", own_speech={})
    for video, talk in zip(videos[::2], talks.read().values(), strict=True):
        for text, paraphrase in talk:
            place = script.say(video, text)
            if paraphrase:
                questions += _speech_questions(text, paraphrase, place)
    for text in STRAY_LINES:
        script.say(videos[1], text)
    return Library(_search(footage, script, work, "web"), questions)


def broadcast_library(data: Path, work: Path) -> Library:
    footage = data / "broadcast"
    script = Script()
    for path in sorted(footage.glob("transcripts/*.vtt")):
        script.lines[path.stem] = subtitles.read_file(path)
    # A clip's own words are about what it shows, so they too answer a query for its pictures.
    own_speech = {video: Place(video, 0, own[-1].end) for video, own in script.lines.items()}
    questions = picture_questions("broadcast", own_speech)
    for video, first, last, paraphrase in BROADCAST_PARAPHRASES:
        said = script.lines[video][first : last + 1]
        text = " ".join(line.text for line in said)
        questions += _speech_questions(text, paraphrase, Place(video, said[0].start, said[-1].end))
    for row in _rows(data / "real-speech/clips.csv"):
        if row["language"] == "en" and row["paraphrase"]:
            questions += _speech_questions(row["text"], row["paraphrase"], script.say("v16_weather", row["text"]))
        elif row["file"] in SAID_IN_OTHER_SCRIPTS:
            place = script.say("v20_weather", row["text"])
            questions += [Question("other scripts", each, [], [place]) for each in SAID_IN_OTHER_SCRIPTS[row["file"]]]
    for text in STRAY_LINES:
        script.say("v10_social", text)
    return Library(_search(footage, script, work, "broadcast"), questions)


def picture_questions(domain: str, own_speech: dict[str, Place]) -> list[Question]:
    questions = []
    for row in _rows(Path(__file__).parent / "search/queries.csv"):
        if row["domain"] == domain:
            kind = "pictures" if row["language"] == "en" else "pictures, not English"
            videos = row["videos"].split()
            places = [own_speech[video] for video in videos if video in own_speech]
            questions.append(Question(kind, row["sentence"], videos, places))
    return questions


def _speech_questions(text: str, paraphrase: str, place: Place) -> list[Question]:
    """A paraphrase avoids the sentence's words on purpose. People also search by a few that they remember."""
    longest = " ".join(sorted(dict.fromkeys(words(text)), key=len)[-2:])
    return [Question("paraphrases", paraphrase, [], [place]), Question("two words", longest, [], [place])]


def _search(footage: Path, script: Script, work: Path, domain: str) -> Search:
    videos = work / "videos" / footage.name
    if not videos.exists():
        videos.mkdir(parents=True)
        for path in footage.glob("*.mp4"):
            shutil.copy(path, videos)
    if not any(videos.glob("*.srt")):
        script.write(videos)
    momentloc.index(videos, out=work / footage.name, speech=True)
    store = Store(work / footage.name)
    return Search(store, RememberingScorer(store, work / f"{domain}.npz"))


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
