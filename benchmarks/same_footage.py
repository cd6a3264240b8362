"""How often a re-encoded video keeps its labels, and how often another video would wrongly take them."""

import argparse
import itertools
import tempfile
from pathlib import Path

import av

import momentloc
from momentloc.ingest.label_ownership import is_same_footage
from momentloc.store.reader import Store

ENCODINGS = {"CRF 28": (28, 1), "half size": (23, 0.5)}  # the quality, and the share of each side


def reencode(source: Path, target: Path, quality: int, scale: float) -> None:
    with av.open(str(source)) as original, av.open(str(target), "w") as copy:
        pictures = original.streams.video[0]
        stream = copy.add_stream("libx264", pictures.average_rate, {"crf": str(quality), "preset": "veryfast"})
        stream.codec_context.width = int(pictures.width * scale) // 2 * 2
        stream.codec_context.height = int(pictures.height * scale) // 2 * 2
        for frame in original.decode(pictures):
            scaled = frame.reformat(stream.width, stream.height, "yuv420p")
            scaled.pict_type = av.video.frame.PictureType.NONE
            copy.mux(stream.encode(scaled))
        copy.mux(stream.encode())


def measure(videos: list[Path], scratch: Path) -> None:
    (footage := scratch / "footage").mkdir()
    for video in videos:
        (footage / video.name).symlink_to(video.absolute())
        for name, settings in ENCODINGS.items():
            reencode(video, footage / f"{video.stem} {name}.mp4", *settings)
    store = Store(momentloc.index(footage, out=scratch / "store"))
    rows = {video: store.timed_rows(entry.rows) for video, entry in store.videos.items()}
    originals = [video.stem for video in videos]
    for name in ENCODINGS:
        kept = sum(is_same_footage(rows[video], rows[f"{video} {name}"]) for video in originals)
        print(f"{name}: {kept} of {len(originals)} recognised")
    # A shorter video is mostly refused by its length alone, which would flatter the rule.
    pairs = [(a, b) for a, b in itertools.permutations(originals, 2) if rows[a].step_count <= rows[b].step_count + 1]
    print(f"other videos: {sum(is_same_footage(rows[a], rows[b]) for a, b in pairs)} of {len(pairs)} mistaken")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of MP4 files, each with a name of its own")
    with tempfile.TemporaryDirectory() as scratch:
        measure(sorted(parser.parse_args().folder.rglob("*.mp4")), Path(scratch))


if __name__ == "__main__":
    main()
