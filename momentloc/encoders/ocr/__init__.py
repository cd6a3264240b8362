"""Reads the text in pictures. Only this module may be imported without the `text` extra."""

from importlib.util import find_spec

# Files of RapidOCR's own package.
DETECTOR = "PP-OCRv6_det_small.onnx"
RECOGNISER = "PP-OCRv6_rec_small.onnx"
MISSING = "Reading text on screen needs the text extra: `pip install '.[text]'`."


def is_installed() -> bool:
    return find_spec("rapidocr") is not None
