"""The `--set` keys of the speech track."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpeechSettings:
    speech_model: str = "openai/whisper-small"
    language: str = ""  # empty to detect it
