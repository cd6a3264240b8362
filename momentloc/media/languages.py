"""Recognises a language in the many ways that subtitles are tagged: `de`, `ger`, `deu`, `de-DE`, `German`."""

import re
import unicodedata
from functools import cache

import langcodes
from langcodes.registry_parser import parse_registry

# Most three-letter codes are also ordinary words and flags, such as "sdh". Only these lack a two-letter one and matter.
LONG_CODES = ("fil", "haw", "yue")
SAME_LANGUAGE = {"nb": "no", "nn": "no"}
# What the registry of English names lacks: languages' own names, and the habits of subtitle sites.
OTHER_NAMES = {
    "ar": "العربية",
    "cs": "čeština",
    "da": "dansk",
    "de": "deutsch",
    "el": "greek ελληνικά",
    "es": "español espanol castellano",
    "fa": "farsi",
    "fi": "suomi",
    "fr": "français francais",
    "hu": "magyar",
    "it": "italiano",
    "ja": "日本語",
    "ko": "한국어",
    "nl": "nederlands",
    "no": "norsk",
    "pl": "polski",
    "pt": "português portugues brazilian pob",
    "ru": "русский",
    "sv": "svenska",
    "tr": "türkçe",
    "zh": "中文 chs cht",
}


def words(tags: str) -> list[str]:
    """The runs of letters in tags such as "2_English.forced", in lower case."""
    return re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", tags).lower())


def named(tags: str) -> str:
    """The code of the language in these tags, or empty. The first counts: "en.hi" is for the hard of hearing."""
    return next(filter(None, map(_code, words(tags))), "")


def mismatch(tags: str, wanted: str) -> int:
    """0 if the tags name the wanted language or none is wanted, 1 if they name no language, 2 if they name another."""
    wanted_code = named(wanted)
    code = named(tags)
    if not wanted_code or code == wanted_code:
        return 0
    return 2 if code else 1


def is_other(tags: str, wanted: str) -> bool:
    return mismatch(tags, wanted) == 2


def _code(word: str) -> str:
    code = _codes_by_name().get(word, "")
    if not code and len(word) in (2, 3) and langcodes.tag_is_valid(word):
        code = langcodes.Language.get(word).prefer_macrolanguage().language or ""
    return SAME_LANGUAGE.get(code, code) if len(code) == 2 or code in LONG_CODES else ""


@cache
def _codes_by_name() -> dict[str, str]:
    """`langcodes.find` needs a further package of names in every language. Its registry has the English ones."""
    codes = {name: code for code, names in OTHER_NAMES.items() for name in names.split()}
    for entry in parse_registry():
        code = entry.get("Subtag", "")
        if entry["Type"] == "language" and (len(code) == 2 or code in LONG_CODES) and "Deprecated" not in entry:
            for description in entry["Description"]:
                codes.setdefault(description.partition(" (")[0].lower(), code)
    return codes
