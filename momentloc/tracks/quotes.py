"""The double quotes with which a query asks for a phrase word for word."""

import re

# A mark that follows a digit opens nothing, since it means inches.
QUOTED = re.compile(r'(?<!\d)["\u201c\u201e\u00ab]([^"\u201c\u201d\u00bb]+)["\u201c\u201d\u00bb]')
MARK = re.compile(r'["\u201c\u201d\u201e\u00ab\u00bb]')


def phrases(query: str) -> list[str]:
    """Those in quotes that hold a letter or a digit."""
    return [phrase for phrase in QUOTED.findall(query) if any(map(str.isalnum, phrase))]


def unquoted_part(query: str) -> str:
    return " ".join(QUOTED.sub(" ", query).split())


def quoted(words: str) -> str:
    """A query for just these words. Any marks among them are dropped, as they would end the phrase."""
    return f'"{MARK.sub(" ", words)}"'
