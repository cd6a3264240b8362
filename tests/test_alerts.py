"""Saved searches report each new moment once, whatever becomes of the file, the watcher or the receiver."""

import os
import shutil
from pathlib import Path

import pytest
from libraries import write_take
from support import cli, cli_json, refusal, skip_without_download, wait_for
from watching import ANY_CONFIDENCE, Receiver, is_checked, lengths, watching

import momentloc
from momentloc.encoders.speech import meaning
from momentloc.service import alert_delivery, saved_searches
from momentloc.store.alert_table import AlertTable


@pytest.fixture
def watch(monkeypatch, scheduler, reindex):
    monkeypatch.setattr(alert_delivery, "LONGEST_PAUSE_SECONDS", 0.1)
    write_take("raw/old.mp4", 1)
    reindex()
    cli("alert", "reds", "red", "--store", "store", "--min-confidence", ANY_CONFIDENCE, "--in", "pictures")
    return lambda **options: watching(monkeypatch, "raw", "store", scheduler=scheduler, precision="fp32", **options)


def moments_of(video):
    hits = momentloc.open_library("store").find_all("red", ANY_CONFIDENCE, where=momentloc.Filter(video=video))
    assert hits
    return [(video, hit.start, hit.end) for hit in hits]


def spans(alerts):
    return [(alert["video"], alert["start"], alert["end"]) for alert in alerts]


def await_store(expected):
    wait_for(lambda: lengths() == expected and is_checked())


def test_only_new_footage_raises_alerts_and_only_once(watch, reindex):
    write_take("raw/meanwhile.mp4", 2)
    reindex()  # by another writer, while no watcher runs
    with watch() as alerts:
        write_take("raw/new.mp4", 3)
        await_store({"old": 8, "meanwhile": 8, "new": 8})
        expected = moments_of("meanwhile") + moments_of("new")
        shutil.copy("raw/old.mp4", "raw/copy.mp4")
        os.rename("raw/new.mp4", "raw/renamed.mp4")
        await_store({"old": 8, "meanwhile": 8, "renamed": 8, "copy": 8})
    assert spans(alerts) == expected and len({alert["id"] for alert in alerts}) == len(alerts)
    assert {alert["video"] for alert in saved_searches.newest_alerts(Path("store"), 99)} == {"meanwhile", "renamed"}
    assert {(alert["search"], alert["sentence"]) for alert in alerts} == {("reds", "red")}


def test_a_file_of_a_known_size_a_copy_elsewhere_and_a_failing_video_lose_no_alert(watch, reindex, monkeypatch):
    cli("alert", "reds", "red", "--store", "store", "--min-confidence", ANY_CONFIDENCE, "--folder", "hall")
    for seed in 2, 3, 4:
        os.truncate(write_take(f"raw/hall/{seed}.mp4", seed), 50_000)  # as a camera's segments of one size
    shutil.copy("raw/hall/4.mp4", "raw/a copy.mp4")
    shutil.copy("raw/hall/4.mp4", "raw/z copy.mp4")
    reindex()
    expected = moments_of("hall/3") + moments_of("hall/4")
    find_all = momentloc.Library.find_all

    def failing(library, *arguments, where, **options):
        assert where.video != "hall/2"
        return find_all(library, *arguments, where=where, **options)

    monkeypatch.setattr(momentloc.Library, "find_all", failing)
    with watch() as alerts:
        wait_for(lambda: len(alerts) >= len(expected))
    assert sorted(spans(alerts)) == sorted(expected) and not is_checked()


def test_a_file_that_grows_is_not_reported_again_but_other_footage_under_its_name_is(watch):
    with watch() as alerts:
        write_take("raw/camera.mp4", 2, seconds=6, quality=0)
        await_store({"old": 8, "camera": 6})
        first = spans(alerts)
        write_take("raw/camera.mp4", 2, seconds=7, quality=0)
        await_store({"old": 8, "camera": 7})
        assert spans(alerts) == first != []
        write_take("raw/camera.mp4", 3, seconds=6)
        await_store({"old": 8, "camera": 6})
    assert spans(alerts) == first + moments_of("camera")


def test_a_receiver_that_is_down_refuses_or_redirects_gets_each_alert_in_the_end(watch, caplog):
    receiver = Receiver()
    with watch(webhook=receiver.url) as printed:
        write_take("raw/new.mp4", 3)
        wait_for(lambda: "cannot be reached" in caplog.text and is_checked())
    receiver.statuses = [500, 302, 400]
    with watch(webhook=receiver.url) as printed_again, receiver:
        wait_for(lambda: len(receiver.taken) == len(printed))
    assert printed_again == [] and sorted(receiver.taken, key=str) == sorted(printed, key=str) != []
    assert len(receiver.offered) == len(printed) + 3 and "secret-path" not in caplog.text


def test_a_death_between_sending_and_noting_repeats_the_same_alert(watch, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(AlertTable, "mark_printed", lambda *_: 1 / 0)
        with watch() as before:
            write_take("raw/new.mp4", 3)
            wait_for(lambda: before)
    with watch() as after:
        wait_for(is_checked)
    assert after[0] == before[0] and spans(after) == moments_of("new")


def test_subtitles_that_come_after_their_video_are_searched_too(watch):
    with skip_without_download():
        meaning.pinned()
    cli("alert", "reds", "--delete", "--store", "store")
    warnings = cli("alert", "fire", "--said", '"fire alarm"', "--folder", "hall", "--store", "store").stderr
    assert "indexed with --speech" in warnings and "no video in the folder hall" in warnings
    subtitles = "1\n00:00:02,000 --> 00:00:04,000\nThat is the fire alarm.\n"
    with watch(speech=True) as alerts:
        write_take("raw/hall/new.mp4", 3)
        write_take("raw/yard/new.mp4", 4)
        await_store({"old": 8, "hall/new": 8, "yard/new": 8})
        for video in "old", "yard/new", "hall/new":
            Path(f"raw/{video}.srt").write_text(subtitles)
        wait_for(lambda: len(momentloc.inspect_store("store")["speech"]) == 3 and is_checked())
    assert spans(alerts) == [("hall/new", 2, 4)] and alerts[0]["line"] == "That is the fire alarm."


def test_searches_are_listed_corrected_and_refused(watch):
    cli("alert", "reds", "a red light", "--not", "blue", "--min-confidence", 0.8, "--store", "store")
    assert cli("alert", "--store", "store").stdout == 'reds: "a red light" --not "blue" --min-confidence 0.8\n'
    for arguments, cause in [
        (["blues"], "Give a sentence"),
        (["blues", "?!"], "no word"),
        (["a\nb", "blue"], "ordinary characters"),
        (["red", "--delete"], "Did you mean 'reds'"),
        (["--delete"], "a name"),
    ]:
        assert cause in refusal("alert", *arguments, "--store", "store")
    assert len(cli_json("alert", "--store", "store")["searches"]) == 1
