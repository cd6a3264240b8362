"""Labels as people keep them: spreadsheets, editors' logs and JSON."""

import datetime
import json
from pathlib import Path

import openpyxl
import pytest
from odf import opendocument, table, text

from momentloc import MomentlocError, datasets
from momentloc.datasets import annotations

ONE = [("a", ((12, 19.5),), "a door opens")]


def read(path, content=None):
    if content is not None:
        Path(path).write_text(content)
    queries = annotations.clip(annotations.load(datasets.get("custom"), Path(path)))
    return [(query.video.removesuffix(".mp4"), query.moments, query.sentence) for query in queries]


def test_the_reference_files(data):
    causes = {
        "refuse_no_end_column": "no column for 'end'.*'video', 'start', 'sentence'",
        "refuse_open_quote": "line 2: a quote",
    }
    paths = list((data / "label-files").iterdir())
    assert len(paths) >= 8
    for path in paths:
        if path.stem in causes:
            with pytest.raises(MomentlocError, match=causes[path.stem]):
                read(path)
        else:
            assert read(path) == [(video, ((12, 19.5),), "someone opens the fridge") for video in "abc"], path


@pytest.mark.parametrize(
    "content",
    [
        "Clip Name,In,Out,Label\na.mp4,00:00:12.000,00:00:19.500,a door opens",
        "File name;Start (sec);End time [s];Description\na;12;19,5;a door opens",
        "Video,Source In,Source Out,Text,Duration (sec)\na,12,19.5,a door opens,8",
        "video,start,end,sentence,label,clip,in\na,12,19.5,a door opens,door,7,yes",
        "video,start,end,duration,sentence\na,12,19.5,0:07.5,a door opens",
        'video,start,end,sentence,notes\na,12,19.5,"a door\nopens","one, two,\nthree, four, five, six, seven"',
    ],
)
def test_headings_and_cells_that_people_use(content):
    assert read("a.csv", content) == ONE


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        [{"Clip Name": "a", "In": "0:12", "Out": 19.5, "Label": "a door opens"}],
        {"video": "a", "start": 12, "end": 19.5, "sentence": "a door opens"},
        {"a": {"timestamps": [[12, 19.5]], "sentences": [" a door opens"]}},
    ],
)
def test_json_layouts(document, indent):
    assert read("a.json", json.dumps(document, indent=indent)) == ONE


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (12, 19.5),
        ("0:12", "0:19.5"),
        (datetime.time(0, 0, 12), datetime.time(0, 0, 19, 500_000)),
        (datetime.timedelta(seconds=12), datetime.timedelta(seconds=19.5)),
    ],
)
def test_excel_cells_of_any_type(start, end):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Log")
    for row in ["My log"], [], [None, "Video", "In", "Out", "Label"], [None, 7, start, end, "a door opens"]:
        sheet.append(row)
    book.save("a.xlsx")
    assert read("a.xlsx") == [("7", *ONE[0][1:])]
    book.copy_worksheet(sheet)
    book.save("a.xlsx")
    with pytest.raises(MomentlocError, match=r"several sheets \(Log, Log Copy\)"):
        read("a.xlsx")


def test_opendocument_cells_typed_as_times():
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Log")
    for values in ["video", "start", "end", "sentence"], ["a", "PT00H00M12S", "PT00H00M19.5S", "a door opens"]:
        sheet.addElement(row := table.TableRow())
        for value in values:
            kind = {"valuetype": "time", "timevalue": value} if value.startswith("PT") else {"valuetype": "string"}
            row.addElement(cell := table.TableCell(**kind))
            cell.addElement(text.P(text=value))
    book.spreadsheet.addElement(sheet)
    book.save("a.ods")
    assert read("a.ods") == ONE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'video,start,end,sentence,notes\n\na,1,2,"one\nb,1,2,two\n', "line 3: a quote"),
        ("a.csv", 'video,start,end,sentence,notes\na,1,2,"one\nb,1,2,"two"\n', "line 2: a quote"),
        ("a.csv", 'video,start,end,sentence,notes\na,1,2,"one\nb,1,2,two"\n', "line 2: a quote"),
        ("a.csv", 'video,start,end,sentence\na,1,2,one\nb,1,2,"two', "line 3: a quote"),
        ("a.csv", "video,Start (ms),End (ms),sentence\na,1,2,one", r"no column for 'start', 'end'.*'Start \(ms\)'"),
        ("a.csv", "video,in,out,label,description\na,1,2,x,y", r"two columns for 'sentence' \(label, description\)"),
        ("a.csv", "video,start,end,sentence,duration\na,5,6,one,30\na,7,9,two,50", "several durations"),
        ("a.xlsx", "video,start,end,sentence", "as a spreadsheet"),
        ("a.json", '[\n{"video": "a",\n]', "line 3: not valid JSON"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(name, content, message):
    with pytest.raises(MomentlocError, match=message):
        read(name, content)


def test_a_videos_duration_still_cuts_its_moments():
    rows = "video,start,end,sentence,duration\na,0,30,one,30\na,12,35,two,30"
    assert [moments for _, moments, _ in read("a.csv", rows)] == [((0, 30),), ((12, 30),)]
