"""How an image-text model's tokenizer pads a sentence, read from its settings without transformers."""

import logging
from dataclasses import dataclass

from momentloc.encoders.image_text import ModelFiles
from momentloc.encoders.model_layout import PREPROCESSOR, TOKENIZER_CONFIG

log = logging.getLogger(__name__)

# The side that each class of tokenizer pads unless its settings name one.
USUAL_SIDES = {
    "CLIPTokenizer": "right",
    "SiglipTokenizer": "right",
    "PreTrainedTokenizer": "right",
    "TokenizersBackend": "right",
    "GemmaTokenizer": "left",
    "Siglip2Tokenizer": "left",
}
USUAL_INPUTS = ("input_ids", "attention_mask")


@dataclass(frozen=True)
class Padding:
    token: str
    side: str = "right"
    is_masked: bool = False  # whether it is hidden from attention


def is_read_as_published(model: ModelFiles) -> bool:
    """Whether a sentence is padded and pooled as the family's authors do it, whatever the model's settings say.

    Stores hold vectors that were made so from models in this layout, and new sentences must match those.
    """
    return model.family in ("siglip", "clip", "xclip") and (model.folder / PREPROCESSOR).is_file()


def padding_of(model: ModelFiles) -> Padding | None:
    """None if only transformers can tell."""
    if not is_read_as_published(model):
        return _declared_padding(model)
    token = _pad_token(model)
    return Padding(token) if token else None


def warn_if_overruled(model: ModelFiles) -> None:
    if is_read_as_published(model) and _asks_for_other_padding(model):
        log.warning(
            "%s is padded on the right with no mask, as its family is, and not as its tokenizer asks. To follow the "
            "tokenizer, save the model and its whole processor to a new folder with transformers 5, and index anew",
            model.name,
        )


def _declared_padding(model: ModelFiles) -> Padding | None:
    """The padding that transformers would apply, or None if only it can tell."""
    settings = model.settings(TOKENIZER_CONFIG)
    token = _pad_token(model)
    kind = (settings.get("tokenizer_class") or "").removesuffix("Fast")
    if not token or kind not in USUAL_SIDES:
        return None
    side = settings.get("padding_side", USUAL_SIDES[kind])
    return Padding(token, side, is_masked="attention_mask" in settings.get("model_input_names", USUAL_INPUTS))


def _asks_for_other_padding(model: ModelFiles) -> bool:
    """Whether following the tokenizer would give other vectors than the padding of the family's authors."""
    declared = _declared_padding(model)
    if not declared:
        return False
    # CLIP never looks at what follows the end token, so a mask makes no difference to it.
    return declared.side != "right" or (declared.is_masked and model.family == "siglip")


def _pad_token(model: ModelFiles) -> str | None:
    token = model.settings(TOKENIZER_CONFIG).get("pad_token")
    return token["content"] if isinstance(token, dict) else token
