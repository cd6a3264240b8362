"""RapidOCR's two networks: the detector finds the lines of text in a picture, and the recogniser spells one."""

import os
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import rapidocr
from rapidocr.utils.process_img import get_rotate_crop_image

from momentloc.encoders.ocr import DETECTOR, RECOGNISER
from momentloc.errors import require

SIDE_STEP = 32  # The detector takes only multiples of this many pixels.
LEAST_SCORE = 0.8  # The recogniser makes letters of any texture, but is seldom this sure of them.
LEAST_LONE_SCORE = 0.98  # for a line of one letter, as any ring or pole is read


class Networks:
    def __init__(self, threads: int) -> None:
        onnxruntime.disable_telemetry_events()  # The program may have imported it before momentloc.
        cv2.setNumThreads(threads)
        models = Path(rapidocr.__file__).with_name("models")
        for name in DETECTOR, RECOGNISER:
            require((models / name).is_file(), f"RapidOCR's package lacks {name}. Install the text extra again.")
        settings = {
            # Given no paths, RapidOCR would download a model that it does not find.
            "Det.model_path": str(models / DETECTOR),
            "Rec.model_path": str(models / RECOGNISER),
            # It ignores a count above the machine's, and then uses every core.
            "EngineConfig.onnxruntime.intra_op_num_threads": min(threads, os.cpu_count() or 1),
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            "Global.log_level": "critical",  # It warns of every picture that has no text.
            "Global.use_cls": False,
            # The caller chooses the size.
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.limit_type": "min",
            "Det.limit_side_len": SIDE_STEP,
        }
        self._engine = rapidocr.RapidOCR(params=settings)

    def detect(self, picture: np.ndarray, longest_side: int) -> list[np.ndarray]:
        """The `[4, 2]` corners of each line of an RGB picture, which is looked at in the given size."""
        size = np.array(picture.shape[1::-1])  # width, height
        steps = np.maximum(np.round(size * longest_side / size.max() / SIDE_STEP), 1)
        width, height = (SIDE_STEP * steps).astype(int).tolist()
        interpolation = cv2.INTER_AREA if longest_side < size.max() else cv2.INTER_CUBIC
        scaled = cv2.resize(picture, (width, height), interpolation=interpolation)
        found = self._engine(cv2.cvtColor(scaled, cv2.COLOR_RGB2BGR), use_det=True, use_rec=False)
        if found.boxes is None:
            return []
        return list((found.boxes * size / (width, height)).astype(np.float32))

    def recognise(self, picture: np.ndarray, corners: np.ndarray) -> str:
        """A line's text, or nothing if it is not legible."""
        if np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1).min() < 2:
            return ""
        line = np.ascontiguousarray(get_rotate_crop_image(picture, corners))
        result = self._engine(cv2.cvtColor(line, cv2.COLOR_RGB2BGR), use_det=False, use_rec=True)
        text = " ".join(result.txts[0].split())
        score = float(result.scores[0])
        letter_count = sum(map(str.isalnum, text))
        is_legible = letter_count and score >= (LEAST_SCORE if letter_count > 1 else LEAST_LONE_SCORE)
        return text if is_legible else ""
