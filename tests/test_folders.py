"""What a library takes from its folders, and what it makes of files that grow, vanish or are litter."""

import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from libraries import HEADER, NOTHING_RAN, STORE, delete_label, labels, library, unreadable, videos, write_take
from support import cli, cli_json, features_of

import momentloc
from momentloc import files


def seconds(video):
    return cli_json("inspect", STORE)["videos"][video]["duration"]


def test_a_file_that_grows_while_it_is_read_is_indexed_whole_next_time(reindex):
    """The decoder reads the beginning through a pipe, and the finished file is there before the pipe closes."""
    beginning = write_take("beginning.ts", 1, seconds=8).read_bytes()
    write_take("finished.ts", 1, seconds=20)
    Path("raw").mkdir()
    os.mkfifo("raw/camera.ts")

    def record():
        with open("raw/camera.ts", "wb") as pipe:
            pipe.write(beginning)
            pipe.flush()
            os.replace("finished.ts", "raw/camera.ts")

    threading.Thread(target=record, daemon=True).start()
    # A pipe can be opened only once, and both skipping and a second decoder would look into it first.
    log = reindex("--set", "skip_alike=false", "--set", "decoders=1")
    assert seconds("camera") == pytest.approx(8, abs=0.3)
    library().labels.add("camera", 1, 3, "red")
    reindex()
    assert seconds("camera") == pytest.approx(20, abs=0.3) and len(features_of(STORE)["camera"]) == 20
    assert labels() == [("camera", "red")]
    assert "camera changed while it was read" in log


@pytest.mark.parametrize("name", ["camera.mkv", "camera.h264"])
def test_rows_that_an_earlier_release_left_short_are_made_again(reindex, name):
    write_take(f"raw/{name}", 1, seconds=8)
    write_take(f"raw/whole-{name}", 2)
    reindex()
    library().labels.add("camera", 1, 3, "red")
    # What that release left: the finished file's hash and stamp, with the rows of its beginning.
    beginning = files.sha256(Path("raw", name))
    finished = write_take(f"raw/{name}", 1, seconds=20)
    with closing(sqlite3.connect(STORE / "catalogue.sqlite")) as catalogue, catalogue:
        for table in "names", "rows", "labels":
            catalogue.execute(f"UPDATE {table} SET content = ? WHERE content = ?", [files.sha256(finished), beginning])
        catalogue.execute("UPDATE names SET stamp = ? WHERE id = 'camera'", [files.stamp(finished)])
        catalogue.execute("UPDATE rows SET is_checked = 0")
    assert "Extracting 1 video;" in reindex()
    assert seconds("camera") == 20 and labels() == [("camera", "red")]
    assert NOTHING_RAN in reindex()


@pytest.fixture
def with_subfolder(reindex):
    write_take("raw/a.mp4", 1)
    write_take("raw/disk/day/b.mp4", 2)
    reindex()


@pytest.mark.parametrize("indexed_meanwhile", [False, True])
def test_prune_spares_a_subfolder_that_may_be_an_empty_mount_point(with_subfolder, reindex, indexed_meanwhile):
    os.rename("raw/disk/day", "unplugged")
    if indexed_meanwhile:
        reindex()
    result = cli("prune", STORE)
    assert "Pruned 0 videos" in result.stdout and "Kept 1 video" in result.stderr
    os.rename("unplugged", "raw/disk/day")
    assert NOTHING_RAN in reindex() and videos() == ["a", "disk/day/b"]
    shutil.rmtree("raw/disk")
    assert momentloc.prune(STORE) == ["disk/day/b"]


def test_a_subfolder_that_cannot_be_read_is_a_failure_and_loses_nothing(with_subfolder, reindex):
    with unreadable("raw/disk"):
        log = reindex("--strict", status=1)
        assert momentloc.prune(STORE) == []
    assert "Failed: disk/: cannot read the folder: Permission denied" in log and "Gone" not in log
    assert videos() == ["a", "disk/day/b"]
    assert NOTHING_RAN in reindex("--strict")


def test_a_link_to_an_unplugged_disk_loses_nothing(reindex):
    write_take("raw/a.mp4", 1)
    write_take("disk/b.mp4", 2)
    os.symlink("../disk", "raw/link")
    reindex()
    os.rename("disk", "unplugged")
    assert "link/: it is a link that leads nowhere" in reindex("--strict", status=1)
    assert momentloc.prune(STORE) == [] and videos() == ["a", "link/b"]


def test_links_bring_in_no_neighbour_and_nothing_twice(reindex):
    write_take("home/raw/real/a.mp4", 1)
    write_take("home/neighbour/private.mp4", 2)
    write_take("disk/shoot/b.mp4", 3)
    write_take("disk/other/c.mp4", 4)
    links = {"up": "..", "alias": "real", "one": "../../disk/shoot", "two": "../../disk/shoot", "one/up": ".."}
    for link, target in links.items():
        os.symlink(target, f"home/raw/{link}")
    reindex(folder="home/raw")
    assert videos() == ["one/b", "real/a"]


@pytest.mark.parametrize("bin_folder", ["#recycle", "@Recycle", "$RECYCLE.BIN/S-1-5-21", "@eaDir/a.mp4"])
def test_a_video_that_is_moved_to_the_bin_has_gone(with_subfolder, reindex, bin_folder):
    Path("raw", bin_folder).mkdir(parents=True)
    os.rename("raw/a.mp4", f"raw/{bin_folder}/a.mp4")
    assert "Gone from the folder" in reindex()
    assert videos() == ["disk/day/b"]


def test_unfinished_downloads_and_our_own_clips_are_left_out(with_subfolder, reindex, index):
    for name in "film.mp4.part", "Unconfirmed 1.crdownload", "a_10.30-11.00.mp4":
        write_take(f"raw/{name}", len(name), container="mp4")
    for _ in range(2):
        cli("search", "the light is red", "--store", STORE, "--cut", "raw/clips")
    reindex()
    assert videos() == ["a", "a_10.30-11.00", "disk/day/b"]
    index("raw/clips", "--out", "clips")
    assert len(cli_json("inspect", "clips")["videos"]) == len(os.listdir("raw/clips"))


def test_exclusions_are_remembered_until_they_are_cleared(with_subfolder, reindex):
    for seed, name in enumerate(["a_PROXY.mp4", "old/c.mp4", "keep/old/d.mp4", "take [2].mp4"], 3):
        write_take(f"raw/{name}", seed)
    reindex("--exclude", "*_proxy.*", "--exclude", "raw/old/", "--exclude", "take [2].mp4")
    assert videos() == ["a", "disk/day/b", "keep/old/d"]
    assert "--exclude nothing matches nothing" in reindex("--exclude", "day", "--exclude", "nothing")
    assert "is excluded" in reindex("--exclude", "*", status=1)
    reindex()
    assert videos() == ["a", "keep/old/d"]
    assert cli_json("inspect", STORE)["excluded"] == ["*_proxy.*", "/old", "take [2].mp4", "day", "nothing"]
    assert "Extracting 3 videos" in reindex("--clear-excludes")


@pytest.mark.parametrize(
    ("first", "second", "ids"),
    [("raw", "raw/sub", ["a", "sub/b", "sub/c"]), ("raw/sub", "raw", ["b", "c", "raw/a"])],
)
def test_a_folder_inside_another_lists_each_video_once(reindex, first, second, ids):
    for seed, name in enumerate(["a", "sub/b", "sub/c"]):
        write_take(f"raw/{name}.mp4", seed)
    Path("raw/annotations.csv").write_text(f"{HEADER}sub/b.mp4,0,2,red\n")
    Path("raw/sub/annotations.csv").write_text(f"{HEADER}b.mp4,0,2,blue\n")
    [b] = [video for video in ids if video.endswith("b")]
    for folder in first, second, first:
        reindex(folder=folder)
    assert videos() == ids and labels() == [(b, "blue"), (b, "red")]
    os.unlink("raw/sub/c.mp4")
    os.rename("raw", "moved")
    assert NOTHING_RAN in reindex(folder="moved")
    assert videos() == [video for video in ids if not video.endswith("c")]
    assert labels() == [(b, "blue"), (b, "red")] and os.path.exists(library().path_of(b))


@pytest.mark.parametrize(("pattern", "left"), [("disk/day", ["a", "disk/c"]), ("disk", ["a"])])
def test_an_exclusion_reaches_into_a_folder_that_was_indexed_by_itself(with_subfolder, reindex, pattern, left):
    write_take("raw/disk/c.mp4", 3)
    reindex(folder="raw/disk")
    reindex("--exclude", pattern)
    assert videos() == left


def test_a_copied_folder_lists_each_video_once_and_follows_deletions(reindex):
    for seed, name in enumerate("abc"):
        write_take(f"raw/{name}.mp4", seed)
    Path("raw/annotations.csv").write_text(f"{HEADER}a,0,2,red\nb,0,2,blue\nb,3,5,green\n")
    reindex()
    delete_label("green")
    shutil.copytree("raw", "copy")
    assert NOTHING_RAN in reindex(folder="copy")
    assert videos() == ["a", "b", "c"] and labels() == [("a", "red"), ("b", "blue")]
    assert len({hit.video for hit in library().search("red", 50, where=momentloc.Filter("copy"))}) == 3
    delete_label("blue")
    for folder in "raw", "copy":
        os.unlink(f"{folder}/c.mp4")
    reindex(folder="copy")
    assert videos() == ["a", "b"] and labels() == [("a", "red")]
    os.rename("raw", "unplugged")
    assert videos() == ["copy/a", "copy/b"] and labels() == [("copy/a", "red")]
