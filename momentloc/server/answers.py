"""What the routes answer. Keys are only ever added."""

from typing import Any

from pydantic import BaseModel, Field


class RefusalAnswer(BaseModel):
    error: str = Field(description="The cause and the cure, in words that can be shown to a person.")


class HealthAnswer(BaseModel):
    status: str


class StateAnswer(BaseModel):
    version: str = Field(description="Differs once the videos or the labels have changed.")
    model: str
    run: str | None
    videos: int
    kinds: dict[str, int] = Field(description="How many of them are videos, recordings and photos.")
    tracks: list[str]
    comparable: bool = Field(description="Whether the scorer's scores compare across videos.")
    has_confidence: bool
    can_adapt: bool
    adapting: dict[str, Any]
    can_write: bool = Field(description="False for the read-only token.")
    needs_token: bool


class MomentAnswer(BaseModel):
    video: str
    start: float
    end: float
    score: float
    path: str | None = Field(description="The video's file, as the server sees it.")
    confidence: float | None = Field(description="The chance that it is what was asked for, where that is measured.")
    track: str
    line: str | None = Field(description="What is said or shown, for a hit in speech or in text.")
    throughout: bool = Field(description="Whether the query fits most of the video.")
    kind: str


class HitAnswer(MomentAnswer):
    file: str


class SearchAnswer(BaseModel):
    moments: list[HitAnswer] = Field(description="Best first.")
    count: int = Field(description="Of all that were found, which may be more than `top`.")
    video_count: int
    match: bool | None = Field(description="Whether any is likely to be right. It is null if they have no confidence.")
    unknown: list[str] = Field(description="The words that the text encoder lacks.")
    unread: list[str] = Field(description="The last words of a sentence that is too long.")
    scope: str | None = Field(description="The id of the video that the search was confined to.")


class SuggestionAnswer(MomentAnswer):
    sentence: str


class SuggestionsAnswer(BaseModel):
    moments: list[SuggestionAnswer]


class ListedVideo(BaseModel):
    id: str
    duration: float
    kind: str


class VideosAnswer(BaseModel):
    videos: list[ListedVideo] = Field(description="In the order of their ids.")
    count: int = Field(description="Of all that pass the filters.")
    scope: str | None = Field(description="The id that `video` names, if it names just one.")


class LineAnswer(BaseModel):
    start: float
    end: float
    text: str


class TranscriptAnswer(BaseModel):
    video: str
    lines: list[LineAnswer]


class VideoAnswer(ListedVideo):
    lines: list[LineAnswer]
    problem: str | None = Field(default=None, description="Why it cannot be played. The keys below are then absent.")
    fps: float | None = None
    has_sound: bool | None = None
    piece_seconds: int | None = Field(default=None, description="It is null if browsers can play the file itself.")
    fallback_piece_seconds: int | None = Field(default=None, description="For a browser that fails to all the same.")


class FramesAnswer(BaseModel):
    edges: list[float] = Field(description="When each frame starts, and then when the last one ends.")


class PictureAnswer(BaseModel):
    image: str = Field(description="For the parameter of that name in a search.")


class LabelAnswer(BaseModel):
    id: int
    video: str
    sentence: str
    moments: list[list[float]] = Field(description="The start and the end of each.")
    kind: str
    split: str
    hit: dict[str, Any] | None
    video_kind: str


class LabelsAnswer(BaseModel):
    labels: list[LabelAnswer]
    count: int = Field(description="Of all that pass the filters.")
    total: int = Field(description="Of all that have those kinds.")
    splits: list[str]


class ChangeAnswer(BaseModel):
    """The labels that came into view, and those that were hidden. Swapping the two undoes the change."""

    added: list[int]
    deleted: list[int]


class SavedLabelAnswer(ChangeAnswer):
    id: int


class MoveAnswer(BaseModel):
    steps: int = Field(description="How many it went before it met an end.")


class IndexingAnswer(BaseModel):
    is_indexing: bool = Field(description="Whether any process is writing to the store.")
    track: str | None = Field(description="Whose rows it is making.")
    done: int = Field(description="How many of that track's `total` files are finished.")
    total: int
    videos: int = Field(description="How many can be searched.")
    failed: dict[str, str] = Field(description="The reason for each video that could not be indexed.")
    is_watching: bool = Field(description="Whether this server has a watcher, of which the next two keys speak.")
    waiting: int = Field(description="How many files have changed, and are not in the store yet.")
    errors: list[str] = Field(description="What stops the watcher, a saved search or the webhook just now.")


class SavedSearchAnswer(BaseModel):
    name: str
    sentence: str
    min_confidence: float
    said: list[str]
    shown: list[str]
    without: list[str]
    track: str | None
    folder: str | None
    kind: str | None


class SavedSearchesAnswer(BaseModel):
    searches: list[SavedSearchAnswer]


class AlertAnswer(MomentAnswer):
    id: str
    search: str
    sentence: str
    raised: str = Field(description="When, as ISO 8601 in UTC.")
    is_pending: bool = Field(description="Whether the webhook has yet to take it.")


class AlertsAnswer(BaseModel):
    alerts: list[AlertAnswer] = Field(description="Newest first.")
