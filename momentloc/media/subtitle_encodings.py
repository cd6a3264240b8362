"""Reads the text of a subtitle file, which is often in a code page from before Unicode and does not say which."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from momentloc.errors import MomentlocError
from momentloc.media import languages

log = logging.getLogger(__name__)

WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
WIDE_TIME = re.compile(rb"\d\0+:\0+\d")
MOST_BROKEN_SHARE = 0.2  # Of the characters outside ASCII. With fewer broken ones, a file is UTF-8 with a flaw.
CHAOS_MARGIN = 0.1  # Readings that charset-normalizer scores within this of its cleanest are as likely.
SMALLEST_FIT = 0.8  # the share of a reading's accented letters that one alphabet must have, for that to count
SHORT_BYTES = 400  # A guess from less text than this brings a warning.


@dataclass(frozen=True)
class CodePage:
    name: str
    languages: str  # the codes of those that are written in it
    alphabets: str = ""  # the accented letters of each of them, if it is a Latin one


CENTRAL_LANGUAGES = "pl cs sk hu ro hr sl bs sr sq"
CENTRAL_ALPHABETS = "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž áéíóöőúüű ăâîşţ čćđšž"
# The more common come first. The first alphabet is that of the words that English borrows.
CODE_PAGES = (
    CodePage(
        "cp1252",
        "en fr de es pt it nl sv da no fi is ca id",
        "áàâäçéèêëíîïñóôöúü àâæçéèêëîïôœùûü äöüßé áéíñóúüªº áàâãçéêíóôõúªº àèéìòù åäöé æøåé áæðéíóöúýþ àçèéíïòóúü",
    ),
    CodePage("cp1250", CENTRAL_LANGUAGES, CENTRAL_ALPHABETS),
    CodePage("cp1254", "tr", "âçğıi\u0307îöşûü"),  # noqa: RUF001
    CodePage("cp1257", "lt lv et", "ąčęėįšųūž āčēģīķļņšūž äöõüšž"),
    CodePage("iso8859_2", CENTRAL_LANGUAGES, CENTRAL_ALPHABETS),
    CodePage("cp1251", "ru uk bg sr mk be"),
    CodePage("koi8_r", "ru"),
    CodePage("cp1253", "el"),
    CodePage("cp1255", "he"),
    CodePage("cp1256", "ar fa ur"),
    CodePage("cp874", "th"),
    CodePage("cp932", "ja"),
    CodePage("euc_jp", "ja"),
    CodePage("gb18030", "zh"),
    CodePage("cp950", "zh yue"),
    CodePage("cp949", "ko"),
)


def read(path: Path) -> str:
    """The text, with plain line ends."""
    data = path.read_bytes()
    encoding = _encoding(path, data)
    if not encoding:
        raise MomentlocError(f"{path} is not UTF-8 text, nor text in another known encoding. Save it as UTF-8.")
    text = data.decode(encoding, errors="replace").removeprefix("\ufeff")
    return re.sub(r"\r\n?", "\n", text)


def _encoding(path: Path, data: bytes) -> str | None:
    if WIDE_TIME.search(data):
        wide = from_bytes(data, cp_isolation=WIDE_ENCODINGS, threshold=1).best()
        return wide.encoding if wide else None
    text = data.decode(errors="replace")
    outside_ascii = len(text) - len(text.encode("ascii", errors="ignore"))
    if text.count("\ufffd") <= MOST_BROKEN_SHARE * outside_ascii:
        return "utf_8"
    has_times = b":" in data  # Any bytes at all can be read in some code page.
    return _code_page(path, data) if has_times else None


def _code_page(path: Path, data: bytes) -> str | None:
    """charset-normalizer tells scripts apart, but takes much Western text for Central European: "crępes".

    So among the readings that it finds clean, the language in the file's name decides, and then the alphabets.
    """
    sample = b" ".join(row for row in data.splitlines() if not row.isascii())
    matches = from_bytes(sample, cp_isolation=[page.name for page in CODE_PAGES], preemptive_behaviour=False)
    if not matches:
        return None
    most_chaos = min(match.chaos for match in matches) + CHAOS_MARGIN
    readings = [
        (page, match)
        for page in CODE_PAGES
        for match in matches
        if page.name in match.could_be_from_charset and match.chaos <= most_chaos
    ]
    language = languages.named(path.stem.partition(".")[2] or path.stem)

    def rank(reading: tuple[CodePage, CharsetMatch]) -> tuple[bool, float, int]:
        page, match = reading
        fit = _fit(str(match), page)
        library_place = 0 if fit else list(matches).index(match)
        return language not in page.languages.split(), -fit, library_place

    page, _ = min(readings, key=rank)
    if len(readings) > 1 and len(sample) < SHORT_BYTES and language not in page.languages.split():
        log.warning("%s is not UTF-8, and may be %s. If its letters come out wrong, save it as UTF-8", path, page.name)
    return page.name


def _fit(text: str, page: CodePage) -> float:
    """The share of the letters outside ASCII that the best of a code page's alphabets has, or 0 if it is small."""
    letters = [letter for letter in text.lower() if letter.isalnum() and not letter.isascii()]
    shares = [
        sum(letter in alphabet for letter in letters) / len(letters) if letters else 1
        for alphabet in page.alphabets.split()
    ]
    return max((share for share in shares if share >= SMALLEST_FIT), default=0)
