"""What the routes take. A value that does not fit its type ends the request with status 400."""

import datetime
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator
from pydantic_core import PydanticCustomError

from momentloc.results import LIKELY

COUNT_LIMIT = 2**53  # Counts and ids stay below this, so that JSON holds them exactly.


def _no_switch(value: object) -> object:
    """pydantic would count true as 1."""
    if isinstance(value, bool):
        raise PydanticCustomError("number", "a number")
    return value


def _only_digits(value: object) -> object:
    """The page sends an id as a string, because it keeps it in its address. pydantic would also take "1_0"."""
    if isinstance(value, str) and not value.isdigit():
        raise PydanticCustomError("id", "a label's id")
    return _no_switch(value)


async def _body_of(request: Request) -> bytes:
    return await request.body()


Count = Annotated[int, Field(ge=0, lt=COUNT_LIMIT)]
LabelId = Annotated[Count, BeforeValidator(_only_digits)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_switch)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_no_switch)]
PictureKey = Annotated[str, Field(pattern="^([0-9a-fA-F]{2})+$")]  # so that no other character gets into a path
VideoId = Annotated[str, Query(description="The video's id, as a hit's `video` gives it.")]
UploadedFile = Annotated[bytes, Depends(_body_of)]  # whatever its Content-Type
TrackName = Literal["pictures", "speech", "text"]
KindName = Literal["video", "recording", "photo"]


class FilterQuery(BaseModel):
    video: str | None = Field(default=None, description="Only this video, by its id or its file's name.")
    folder: str | None = Field(default=None, description="Only this folder, as the videos' ids begin with it.")
    since: datetime.date | None = Field(default=None, description="Only what was recorded on or after this day.")
    until: datetime.date | None = Field(default=None, description="Only what was recorded on or before this day.")
    min_seconds: Seconds | None = Field(default=None, description="Only videos at least this long.")
    max_seconds: Seconds | None = Field(default=None, description="Only videos at most this long.")
    kind: KindName | None = None


class VideosQuery(FilterQuery):
    match: str = Field(default="", description="Words that the id must hold, in any letter case.")
    first: Count = Field(default=0, description="How many to pass over.")
    top: Count = Field(default=30, description="How many to return at most.")


class SearchQuery(FilterQuery):
    model_config = ConfigDict(extra="forbid")

    q: str = Field(default="", description="What to find. It may be left out if another parameter says that.")
    top: Count | None = Field(
        default=None, description="How many hits to return: by default 12, or with `all`, every one."
    )
    all: bool = Field(default=False, description="Whether to find every likely moment, in place of the best few.")
    min_confidence: float | None = Field(default=None, description="As `all`, from this confidence in place of 0.5.")
    said: list[str] = Field(default=[], description="Words, or a topic, that must be spoken at the same time.")
    shown: list[str] = Field(default=[], description="Words that must be on screen at the same time.")
    without: list[str] = Field(default=[], description="Sentences that describe what must not be seen.")
    track: TrackName | None = Field(default=None, description="The only track in which to look for `q`.")
    per_video: Count | None = Field(default=None, description="How many hits may come from one video.")
    seconds: Seconds | None = Field(default=None, description="How long each moment in pictures is to be.")
    image: PictureKey | None = Field(default=None, description="In place of `q`, a picture that was uploaded.")
    like: str | None = Field(default=None, description="In place of `q`, a moment of this video.")
    like_start: Seconds | None = None
    like_end: Seconds | None = None

    @property
    def least_confidence(self) -> float | None:
        """None in a search for the best few."""
        return LIKELY if self.all and self.min_confidence is None else self.min_confidence


class LabelsQuery(BaseModel):
    kind: list[str] = Field(default=["accepted", "rejected"], description="accepted, rejected or collected.")
    video: list[str] = Field(default=[], description="Only those of these videos.")
    sentence: str | None = Field(default=None, description="Only those with exactly this sentence.")
    match: str = Field(default="", description="Words that the sentence or the video's id must hold.")
    verdict: str | None = Field(default=None, description="Only those of this one of the kinds.")
    split: str | None = None
    order: str | None = Field(default=None, description="With `place`, a correction comes where its original did.")
    first: Count = Field(default=0, description="How many to pass over.")
    top: Count = Field(default=100, description="How many to return at most.")


class JsonBody(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, body: Any) -> Any:
        """null counts as absent, and so does "" except in place of a list."""
        if not isinstance(body, dict):
            return body
        lists = {name for name, field in cls.model_fields.items() if field.default == []}
        return {name: value for name, value in body.items() if value is not None and (value != "" or name in lists)}


class NewLabel(JsonBody):
    video: str
    start: Seconds
    end: Seconds
    sentence: str = Field(default="", description="What the moment shows. A collected moment needs none.")
    kind: str = Field(default="accepted", description="accepted, rejected or collected.")
    replacing: LabelId | None = Field(default=None, description="A label to delete in the same step.")
    strict: StrictBool = Field(
        default=False, description="Whether to answer 409 if `replacing` has been changed since."
    )
    hit_track: str = Field(
        default="pictures", description="This and the next three are of the hit that it was made from."
    )
    hit_line: str | None = None
    hit_score: Number = 0
    hit_confidence: Number | None = None


class LabelExchange(JsonBody):
    delete: list[LabelId] = []
    restore: list[LabelId] = []
    strict: StrictBool = Field(
        default=False, description="Whether to answer 409 if any of them has been changed since."
    )


class CollectionMove(JsonBody):
    id: LabelId
    steps: Number = Field(description="How many places later, or earlier if it is negative.")


class SearchToSave(BaseModel):
    """The fields after `min_confidence` mean what they do in a search."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="Replaces any saved search of this name.")
    sentence: str = ""
    min_confidence: Number = LIKELY
    said: list[str] = []
    shown: list[str] = []
    without: list[str] = []
    track: TrackName | None = None
    folder: str | None = None
    kind: KindName | None = None
