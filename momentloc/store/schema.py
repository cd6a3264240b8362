"""The catalogue's tables, as numbered migrations. A new catalogue is made by running all of them.

A released migration must never change. To change a table, add a migration and raise the store's format.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Migration:
    number: int  # the store format that it leads to
    statements: tuple[str, ...]


_FIRST_TABLES = (
    "CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE folders (id INTEGER PRIMARY KEY, path TEXT NOT NULL, prefix TEXT NOT NULL)",
    """CREATE TABLE names (
        id TEXT PRIMARY KEY, content TEXT NOT NULL, first_name TEXT NOT NULL, folder INTEGER NOT NULL,
        file TEXT NOT NULL, stamp TEXT NOT NULL, present INTEGER NOT NULL)""",
    "CREATE INDEX names_by_content ON names (content)",
    """CREATE TABLE rows (
        content TEXT, track TEXT, shard TEXT NOT NULL, first_row INTEGER NOT NULL, row_count INTEGER NOT NULL,
        clips INTEGER NOT NULL, duration REAL NOT NULL, mark TEXT NOT NULL, precision TEXT, hdr INTEGER,
        lost TEXT NOT NULL, recorded REAL, skip_alike INTEGER NOT NULL, PRIMARY KEY (content, track))""",
    "CREATE INDEX rows_by_shard ON rows (shard)",
    """CREATE TABLE nearest (
        content TEXT PRIMARY KEY, shard TEXT NOT NULL, first INTEGER NOT NULL, count INTEGER NOT NULL)""",
    """CREATE TABLE lines (
        id INTEGER PRIMARY KEY, content TEXT NOT NULL, position INTEGER NOT NULL, start REAL NOT NULL,
        end REAL NOT NULL, text TEXT NOT NULL, last INTEGER NOT NULL, UNIQUE (content, position))""",
    "CREATE VIRTUAL TABLE words USING fts5 (onward, tokenize = ascii)",
    "CREATE TRIGGER forget_words AFTER DELETE ON lines BEGIN DELETE FROM words WHERE rowid = old.id; END",
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY AUTOINCREMENT, origin INTEGER NOT NULL, position INTEGER NOT NULL,
        named TEXT NOT NULL, video TEXT NOT NULL, qid TEXT NOT NULL, sentence TEXT NOT NULL, moments TEXT NOT NULL,
        duration_seconds REAL, votes TEXT NOT NULL, split TEXT NOT NULL, saliency TEXT NOT NULL, kind TEXT NOT NULL,
        deleted INTEGER NOT NULL)""",
    "CREATE INDEX labels_by_video ON labels (video)",
    "CREATE TABLE label_files (origin INTEGER, path TEXT, sha256 TEXT NOT NULL, PRIMARY KEY (origin, path))",
    """CREATE TABLE sentences (
        text TEXT, sentence TEXT, file TEXT NOT NULL, position INTEGER NOT NULL, PRIMARY KEY (text, sentence))""",
    "CREATE TABLE checksums (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL, stamp TEXT NOT NULL)",
    "CREATE TABLE failures (video TEXT PRIMARY KEY, folder INTEGER NOT NULL, reason TEXT NOT NULL)",
)

# Only the labels of a user's own video files belong to a content. A benchmark's belong to its ids.
BIND_OLD_LABELS = """
    UPDATE labels SET content = (SELECT content FROM names WHERE names.id = labels.video AND names.file != '')
    WHERE (SELECT value FROM facts WHERE key = 'dataset') = '"custom"'"""

_SAME_LABEL = """
    twin.video = labels.video AND twin.sentence = labels.sentence AND twin.moments = labels.moments
    AND twin.kind = labels.kind AND NOT twin.deleted AND NOT labels.deleted"""

_LABELS_ON_CONTENTS = (
    "ALTER TABLE labels ADD COLUMN content TEXT",
    "ALTER TABLE labels ADD COLUMN made_by_hand INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE labels ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX labels_by_content ON labels (content)",
    BIND_OLD_LABELS,
    # Format 2 kept a label twice once it had been exported to a label file, and showed only the file's.
    f"""UPDATE labels SET made_by_hand = 1
        WHERE origin < 0 OR EXISTS (SELECT 1 FROM labels AS twin WHERE twin.origin < 0 AND {_SAME_LABEL})""",
    f"""DELETE FROM labels
        WHERE origin < 0 AND EXISTS (SELECT 1 FROM labels AS twin WHERE twin.origin >= 0 AND {_SAME_LABEL})""",
    """CREATE TABLE former_names (
        id TEXT NOT NULL, content TEXT PRIMARY KEY, first_name TEXT NOT NULL, folder INTEGER NOT NULL,
        file TEXT NOT NULL, stamp TEXT NOT NULL, present INTEGER NOT NULL)""",
    "ALTER TABLE rows ADD COLUMN is_checked INTEGER NOT NULL DEFAULT 0",
)

_SOURCES_AND_TRACKS = (
    """INSERT INTO facts SELECT 'source', CASE
        WHEN (SELECT value FROM facts WHERE key = 'follows_folders') = 'true' THEN '"folders"'
        WHEN json_extract(value, '$.pictures.origin') = 'imported' THEN '"features"'
        ELSE '"videos"' END FROM facts WHERE key = 'tracks'""",
    """UPDATE facts SET value = json_set(value, '$.speech', json((SELECT value FROM facts WHERE key = 'speech')))
        WHERE key = 'tracks' AND EXISTS (SELECT 1 FROM facts WHERE key = 'speech')""",
    "DELETE FROM facts WHERE key IN ('follows_folders', 'speech')",
    # Any track may have lines of text and a place in the search index. SQLite cannot alter a key, so both are copied.
    """CREATE TABLE tracked_lines (
        id INTEGER PRIMARY KEY, track TEXT NOT NULL, content TEXT NOT NULL, position INTEGER NOT NULL,
        start REAL NOT NULL, end REAL NOT NULL, text TEXT NOT NULL, last INTEGER NOT NULL,
        UNIQUE (content, track, position))""",
    "INSERT INTO tracked_lines SELECT id, 'speech', content, position, start, end, text, last FROM lines",
    "DROP TRIGGER forget_words",
    "DROP TABLE lines",
    "ALTER TABLE tracked_lines RENAME TO lines",
    "CREATE TRIGGER forget_words AFTER DELETE ON lines BEGIN DELETE FROM words WHERE rowid = old.id; END",
    """CREATE TABLE tracked_nearest (
        content TEXT, track TEXT, shard TEXT NOT NULL, first INTEGER NOT NULL, count INTEGER NOT NULL,
        PRIMARY KEY (content, track))""",
    "INSERT INTO tracked_nearest SELECT content, 'pictures', shard, first, count FROM nearest",
    "DROP TABLE nearest",
    "ALTER TABLE tracked_nearest RENAME TO nearest",
)

_PLACES_AND_HITS = (
    "ALTER TABLE labels ADD COLUMN place REAL",
    "ALTER TABLE labels ADD COLUMN hit TEXT",
)

# The index of the lines that are shown on screen. See `shown_lines.py`.
_LETTERS = (
    "CREATE VIRTUAL TABLE letters USING fts5 (runs, tokenize = ascii)",
    "CREATE TRIGGER forget_letters AFTER DELETE ON lines BEGIN DELETE FROM letters WHERE rowid = old.id; END",
)

_ALERTS = (
    """CREATE TABLE saved_searches (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, request TEXT NOT NULL,
        min_confidence REAL NOT NULL)""",
    """CREATE TABLE arrivals (
        search INTEGER NOT NULL, content TEXT NOT NULL, changes INTEGER NOT NULL, checked INTEGER NOT NULL,
        PRIMARY KEY (content, search))""",
    """CREATE TABLE alerts (
        id TEXT PRIMARY KEY, search INTEGER NOT NULL, content TEXT NOT NULL, video TEXT NOT NULL,
        message TEXT NOT NULL, first_row TEXT NOT NULL, awaits_line INTEGER NOT NULL, awaits_post INTEGER NOT NULL)""",
    "CREATE INDEX alerts_by_content ON alerts (content)",
    "CREATE INDEX alerts_by_video ON alerts (video)",
    # A watcher asks these three questions every second.
    "CREATE INDEX due_arrivals ON arrivals (search) WHERE checked < changes",
    "CREATE INDEX unprinted_alerts ON alerts (awaits_line) WHERE awaits_line",
    "CREATE INDEX unposted_alerts ON alerts (awaits_post) WHERE awaits_post",
)

MIGRATIONS = (
    Migration(2, _FIRST_TABLES),
    Migration(3, _LABELS_ON_CONTENTS + _SOURCES_AND_TRACKS + _PLACES_AND_HITS + _LETTERS + _ALERTS),
)
NEWEST = MIGRATIONS[-1].number
