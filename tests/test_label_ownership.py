"""Labels belong to footage, whatever happens to its name or to the file that holds them."""

import os
import random
import shutil
from pathlib import Path

import pytest
from libraries import HEADER, NOTHING_RAN, STORE, delete_label, labels, library, videos, write_take
from support import cli, cli_json

import momentloc
from momentloc.store.reader import Store

SHEET = Path("raw/annotations.csv")


@pytest.fixture(params=["by hand", "in a file"])
def labelled(request, reindex):
    """The videos 1 and 2, with a label each."""
    write_take("raw/1.mp4", 1)
    write_take("raw/2.mp4", 2)
    if request.param == "in a file":
        SHEET.write_text(f"{HEADER}1.mp4,0,2,first\n2.mp4,0,2,second\n")
    reindex()
    if request.param == "by hand":
        library().labels.add("1", 0, 2, "first")
        library().labels.add("2", 0, 2, "second")


def test_labels_wait_for_their_footage_when_a_newcomer_takes_its_name(labelled, reindex):
    split = {query.sentence: query.split for query in Store(STORE).labels}
    os.rename("raw/1.mp4", "away.mp4")
    reindex()
    write_take("raw/1.mp4", 3)
    assert "Set aside 1 label of 1" in reindex()
    assert labels() == [("2", "second")]
    assert cli_json("inspect", STORE)["set_aside"] == {"1": 1}
    assert "Set aside" not in reindex()
    os.rename("away.mp4", "raw/holiday.mp4")
    assert NOTHING_RAN in reindex()
    assert labels() == [("2", "second"), ("holiday", "first")]
    assert {query.sentence: query.split for query in Store(STORE).labels} == split


def test_a_survivor_does_not_inherit_the_labels_of_the_file_that_it_replaced(labelled, reindex):
    os.rename("raw/2.mp4", "raw/1.mp4")
    assert "Set aside 1 label of 1" in reindex()
    assert labels() == [("1", "second")]


@pytest.mark.parametrize("change", [{"quality": 30}, {"seconds": 20}, {"seconds": 20, "quality": 30}])
def test_footage_that_was_encoded_again_or_has_grown_keeps_its_labels(labelled, reindex, change):
    write_take("raw/1.mp4", 1, **change)
    assert "is the same footage, and keeps its 1 label" in reindex()
    assert labels() == [("1", "first"), ("2", "second")]
    os.rename("raw/1.mp4", "raw/later.mp4")
    reindex()
    assert labels() == [("2", "second"), ("later", "first")]


def test_labels_return_to_the_shorter_original_unless_it_ends_before_them(labelled, reindex):
    for seconds in 20, 8:
        write_take("raw/1.mp4", 1, seconds=seconds)
        reindex()
    assert labels() == [("1", "first"), ("2", "second")]
    library().labels.add("1", 6, 8, "late")
    write_take("raw/1.mp4", 1, seconds=4)
    assert "Set aside 2 labels" in reindex()


def test_labels_pass_to_a_conversion_once_the_original_is_deleted(labelled, reindex):
    write_take("raw/1.mov", 1, quality=30)
    reindex()
    os.unlink("raw/1.mp4")
    reindex()
    assert labels() == [("1", "first"), ("2", "second")]


def test_the_user_can_vouch_for_footage_that_looks_different(labelled, reindex):
    write_take("raw/1.mp4", 3)
    assert "--keep-labels" in reindex()
    assert "no such video" in reindex("--keep-labels", "3", status=1)
    reindex("--keep-labels", "1.mp4")
    reindex()
    assert labels() == [("1", "first"), ("2", "second")]


def test_an_export_that_lacks_what_is_set_aside_does_not_delete_it(labelled, reindex):
    os.rename("raw/1.mp4", "away.mp4")
    os.rename("raw/2.mp4", "raw/1.mp4")
    reindex()
    library().labels.export_file("exported.csv")
    os.replace("exported.csv", SHEET)
    reindex()
    assert labels() == [("1", "second")]
    os.rename("away.mp4", "raw/back.mp4")
    reindex()
    assert labels() == [("1", "second"), ("back", "first")]


def test_extract_keeps_labels_off_other_footage_too(extract):
    for seed in 1, 2, 3:
        write_take(f"raw/{seed}.mp4", seed)
    SHEET.write_text(f"{HEADER}1,0,2,red\n2,0,2,green\n3,0,2,blue\n")
    command = *extract, "--dataset", "custom", "--videos", "raw", "--out", STORE
    cli(*command)
    os.rename("raw/2.mp4", "raw/1.mp4")
    assert "Set aside 1 label of 1" in cli(*command).stderr
    assert sum(cli_json("inspect", STORE)["queries"].values()) == 2


@pytest.fixture
def exported(reindex):
    """Two labels that were made by hand, exported into the folder, and read back."""
    write_take("raw/a.mp4", 1)
    reindex()
    library().labels.add("a", 0, 2, "a red lihgt")
    library().labels.add("a", 3, 5, "a blue lihgt")
    library().labels.export_file(SHEET)
    reindex()


def edit_sheet(old, new):
    SHEET.write_text(SHEET.read_text().replace(old, new))


@pytest.mark.parametrize("typo", ["blue lihgt", "lihgt"])
def test_a_deleted_label_stays_deleted_when_its_file_is_corrected(exported, reindex, typo):
    delete_label("a red lihgt")
    assert labels() == [("a", "a blue lihgt")]
    edit_sheet(typo, typo.replace("lihgt", "light"))
    reindex()
    assert labels() == [("a", "a blue light")]


def test_a_row_that_is_removed_from_the_file_takes_its_label_with_it(exported, reindex):
    SHEET.write_text(f"{HEADER}a,3,5,a blue lihgt\n")
    reindex()
    assert labels() == [("a", "a blue lihgt")]


def test_a_label_that_was_deleted_after_the_export_does_not_return_with_it(reindex):
    write_take("raw/a.mp4", 1)
    reindex()
    library().labels.add("a", 0, 2, "red")
    library().labels.export_file(SHEET)
    delete_label("red")
    assert "deleted in the store: 1 label" in reindex()
    assert labels() == []


@pytest.mark.parametrize("name", ["a", "a.mp4"])
def test_a_namesake_with_another_extension_disturbs_no_label(reindex, name):
    write_take("raw/a.mp4", 1)
    SHEET.write_text(f"{HEADER}{name},0,2,red\n{name},3,5,blue\n")
    reindex()
    delete_label("red")
    write_take("raw/a.mov", 2)
    reindex()
    assert labels() == [("a.mp4", "blue")]
    SHEET.write_text(SHEET.read_text() + "a,1,2,green\n")
    assert "could be a.mov, a.mp4" in reindex(status=1)
    assert labels() == [("a.mp4", "blue")]


@pytest.mark.parametrize("left", [None, "", HEADER, "\ufeff,,,\r\n,,,\r\n"])
def test_a_label_file_that_is_deleted_or_emptied_takes_its_labels_and_can_return(reindex, left):
    write_take("raw/a.mp4", 1)
    SHEET.write_text(rows := f"{HEADER}a,0,2,red\n")
    reindex()
    library().labels.add("a", 3, 5, "blue")
    SHEET.unlink() if left is None else SHEET.write_text(left)
    os.rename("raw/a.mp4", "raw/b.mp4")
    write_take("raw/a.mp4", 2)
    log = reindex()
    assert "no longer has its 1 label" in log and "No annotations" not in log
    assert labels() == [("b", "blue")] and videos() == ["a", "b"]
    SHEET.write_text(rows)
    reindex()
    assert labels() == [("b", "blue"), ("b", "red")]


def test_deleting_an_export_keeps_the_labels_that_were_made_by_hand(exported, reindex):
    SHEET.unlink()
    reindex()
    assert labels() == [("a", "a blue lihgt"), ("a", "a red lihgt")]


@pytest.mark.parametrize("other", ["other.csv", SHEET])
def test_another_label_file_takes_no_label_that_was_made_by_hand(exported, reindex, other):
    Path(other).write_text(f"{HEADER}a,6,7,green\n")
    reindex("--annotations", other)
    assert labels() == [("a", "a blue lihgt"), ("a", "a red lihgt"), ("a", "green")]


def test_a_typo_that_is_corrected_before_the_export_is_read_doubles_nothing(reindex):
    write_take("raw/a.mp4", 1)
    reindex()
    library().labels.add("a", 0, 2, "a red lihgt")
    library().labels.export_file(SHEET)
    edit_sheet("lihgt", "light")
    reindex()
    assert labels() == [("a", "a red light")]


@pytest.fixture
def outdated_sheet(reindex):
    """Its rows name `a`, which has since been renamed and replaced. One of them was deleted in the viewer."""
    write_take("raw/a.mp4", 1)
    SHEET.write_text(f"{HEADER}a,1,3,beach\na,4,6,dgo\n")
    reindex()
    delete_label("dgo")
    os.rename("raw/a.mp4", "raw/holiday.mp4")
    write_take("raw/a.mp4", 2)
    reindex()


def test_switching_label_files_and_back_changes_nothing(outdated_sheet, reindex):
    Path("other.csv").write_text(f"{HEADER}a,1,2,green\n")
    assert "no longer has its 1 label" in reindex("--annotations", "other.csv")
    assert labels() == [("a", "green")]
    reindex("--annotations", SHEET)
    assert labels() == [("holiday", "beach")]


@pytest.mark.parametrize(("old", "new"), [("1,3", "1,3.5"), ("dgo", "dog"), ("beach", "sand and sea")])
def test_a_corrected_row_stays_with_its_footage(outdated_sheet, reindex, old, new):
    edit_sheet(old, new)
    reindex()
    assert labels() == [("holiday", new if old == "beach" else "beach")]


def test_removing_the_row_of_a_label_that_is_set_aside_deletes_it(reindex):
    write_take("raw/a.mp4", 1)
    write_take("raw/b.mp4", 2)
    SHEET.write_text(f"{HEADER}a,1,3,wrong\nb,1,3,right\n")
    reindex()
    write_take("raw/a.mp4", 3)
    reindex()
    edit_sheet("a,1,3,wrong\n", "")
    write_take("raw/back.mp4", 1)
    reindex()
    assert labels() == [("b", "right")]


def test_a_named_label_file_moves_with_its_folder(reindex):
    write_take("raw/a.mp4", 1)
    Path("raw/mine.csv").write_text(f"{HEADER}a,1,3,red\n")
    reindex("--annotations", "raw/mine.csv")
    os.rename("raw", "moved")
    reindex(folder="moved")
    assert labels() == [("a", "red")]


@pytest.fixture
def two_folders(reindex):
    write_take("raw/a.mp4", 1)
    write_take("more/day/B.mov", 2)
    write_take("more/a.mp4", 3)
    reindex()
    reindex(folder="more")


def imported(rows):
    Path("labels.csv").write_text(HEADER + rows)
    return [label.video for label in library().labels.import_file("labels.csv")]


def test_an_import_finds_videos_as_index_does(two_folders):
    names = ["more/day/B", "more/day/B.mov", "day/B.mov", r"DAY\b.MOV", "./day/b", Path("more/day/B.mov").absolute()]
    assert imported("".join(f"{name},0,2,sentence {n}\n" for n, name in enumerate(names))) == ["more/day/B"] * 6
    assert imported("a.mp4,0,2,red\nA,0,2,green\nmore/a.mp4,0,2,red\n") == ["a", "a", "more/a"]


@pytest.mark.parametrize(
    ("row", "cause"), [("a,2,9000,red", "not within the 8.0 s of a"), ("a,5,2,red", "start before it ends")]
)
def test_an_import_names_the_line_of_an_impossible_moment(two_folders, row, cause):
    with pytest.raises(momentloc.MomentlocError, match=f"labels.csv, line 3: .*{cause}"):
        imported(f"a,0,8.4,rounded up\n{row}\n")
    assert labels() == []


def test_index_names_the_line_of_an_impossible_moment(reindex):
    write_take("raw/a.mp4", 1)
    SHEET.write_text(f"{HEADER}a,0,2,red\na,2,9000,too long\na,5,2,backwards\n")
    log = reindex()
    assert "annotations.csv, line 4: a moment must start before it ends" in log
    assert "such as 'too long' in a" in log


def test_a_second_folders_file_never_labels_the_first_folders_video(two_folders, reindex):
    os.unlink("more/a.mp4")
    Path("more/annotations.csv").write_text(f"{HEADER}a.mp4,0,2,red\nmore/day/B,0,2,blue\n")
    reindex(folder="more")
    assert labels() == [("more/a", "red"), ("more/day/B", "blue")]


def test_an_export_into_the_second_folder_keeps_each_label_on_its_video(two_folders, reindex):
    library().labels.add("a", 0, 2, "red")
    library().labels.add("more/a", 0, 2, "blue")
    library().labels.export_file("more/annotations.csv")
    for _ in range(2):
        reindex(folder="more")
        assert labels() == [("a", "red"), ("more/a", "blue")]


def test_a_correction_in_one_file_is_not_undone_by_its_copy_in_another(two_folders, reindex):
    Path("more/annotations.csv").write_text(f"{HEADER}a,0,2,rde\n")
    reindex(folder="more")
    library().labels.export_file(SHEET)
    reindex()
    Path("more/annotations.csv").write_text(f"{HEADER}a,0,2,red\n")
    for folder in "more", "raw":
        reindex(folder=folder)
        assert labels() == [("more/a", "red")]


class World:
    """A folder that changes at random, and what its library should say."""

    NAMES = ("a.mp4", "b.mp4", "c.mp4", "a.mov", "sub/a.mp4", "sub/d.mp4")

    def __init__(self, seed, reindex):
        self.random = random.Random(seed)
        self.reindex = reindex
        self.takes = 0
        self.files = {}  # the take that each file holds
        self.indexed = {}  # the same, as of the last `index`
        self.labels = {}  # the take that each sentence is about

    def put(self, name, take):
        Path("raw", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"takes/{take}.mp4", f"raw/{name}")
        self.files[name] = take

    def any_file(self):
        return self.random.choice(sorted(self.files))

    def add(self):
        """Under any name, so that it may replace a file."""
        self.takes += 1
        write_take(f"takes/{self.takes}.mp4", self.takes)
        self.put(self.random.choice(self.NAMES), self.takes)

    def copy(self):
        """Also of a take that had left the folder."""
        self.put(self.random.choice(self.NAMES), self.random.randint(1, self.takes))

    def rename(self):
        old, new = self.any_file(), self.random.choice(self.NAMES)
        Path("raw/sub").mkdir(exist_ok=True)
        os.rename(f"raw/{old}", f"raw/{new}")
        self.files[new] = self.files.pop(old)

    def swap(self):
        first, second = self.any_file(), self.any_file()
        if first != second:
            for old, new in (first, "between"), (second, first), ("between", second):
                os.rename(f"raw/{old}", f"raw/{new}")
            self.files[first], self.files[second] = self.files[second], self.files[first]

    def delete(self):
        if len(self.files) > 1:
            del self.files[name := self.any_file()]
            os.unlink(f"raw/{name}")

    def new_sentence(self, take):
        """Unlike any other, so that none is taken for the correction of a typo."""
        self.labels[sentence := f"{self.random.getrandbits(64):016x} red"] = take
        return sentence

    def label(self):
        opened = library()
        if opened.durations:
            video = self.random.choice(sorted(opened.durations))
            opened.labels.add(video, 0, 2, self.new_sentence(self.take_of(opened, video)))

    def label_in_file(self):
        name = self.any_file()
        rows = SHEET.read_text() if SHEET.exists() else HEADER
        split = ",train" if "split" in rows.splitlines()[0] else ""
        SHEET.write_text(f"{rows}{name},0,2,{self.new_sentence(self.files[name])}{split}\n")
        self.index()

    def unlabel(self):
        if shown := library().labels.all():
            del self.labels[sentence := self.random.choice(shown).sentence]
            delete_label(sentence)

    def export(self):
        self.index()
        library().labels.export_file("exported.csv")
        os.replace("exported.csv", SHEET)
        self.index()

    def prune(self):
        momentloc.prune(STORE)

    def index(self):
        self.reindex()
        self.indexed = dict(self.files)
        opened = library()
        assert sorted(self.take_of(opened, video) for video in opened.durations) == sorted(self.files.values())

    def take_of(self, opened, video):
        return self.indexed[os.path.relpath(opened.path_of(video), "raw")]

    def check(self):
        """Every label of a take that is in the library is on that take, once, and no other label is on a video."""
        opened = library()
        takes = {video: self.take_of(opened, video) for video in opened.durations}
        found = [(label.sentence, takes[label.video]) for label in opened.labels.all() if label.video in takes]
        assert sorted(found) == sorted(pair for pair in self.labels.items() if pair[1] in takes.values())


@pytest.mark.parametrize("seed", range(int(os.environ.get("MOMENTLOC_TEST_SEEDS", 3))))
def test_no_sequence_of_changes_misplaces_or_loses_a_label(reindex, seed):
    world = World(seed, reindex)
    for step in world.add, world.add, world.add, world.index, world.label, world.label_in_file:
        step()
    common = [world.add, world.copy, world.rename, world.swap, world.delete, world.label, world.index, world.index]
    for _ in range(45):
        step = world.random.choice(2 * common + [world.label_in_file, world.unlabel, world.export, world.prune])
        print(step.__name__, world.files)
        step()
        world.check()
    for take in range(1, world.takes + 1):
        world.put(f"returned/{take}.mp4", take)
    world.index()
    world.check()
    assert len(labels()) == len(world.labels)


def test_ids_given_as_one_string_delete_nothing(exported):
    with pytest.raises(momentloc.MomentlocError, match="a list of ids"):
        library().labels.change(delete="12")
    assert len(labels()) == 2


def test_a_label_with_no_words_spoils_no_suggestion(exported):
    library().labels.add("a", 6, 7, "???")
    assert {sentence for sentence, _ in library().suggest()} <= {"a red lihgt", "a blue lihgt"}
