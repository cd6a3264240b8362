"""Image-text models of several families, saved by transformers itself, against transformers' own outputs."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import h5py
import huggingface_hub
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from support import WORDS, cli, cli_json, refusal, write_footage, write_image_text_model, write_video

from momentloc.encoders import picture_recipes
from momentloc.encoders.embedder import Embedder
from momentloc.encoders.image_text import CLIPS, ModelFiles
from momentloc.encoders.picture_plan import Choice
from momentloc.encoders.text.base import embed_one
from momentloc.encoders.text.numpy_tower import NumpyTower
from momentloc.encoders.text.tower import TextTower
from momentloc.errors import MomentlocError
from momentloc.hardware import Hardware
from momentloc.media import decoder
from momentloc.media.frames import Sampler
from momentloc.recipes import Recipe, Resize
from momentloc.runs import adapted
from momentloc.store.reader import Store

LENGTH = 16  # in tokens
SIDE = 32  # in pixels
SENTENCES = ["red", "The light is GREEN", "a blue light " * 9]
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = SIZES | {"image_size": SIDE, "patch_size": 8}
SQUARE = {"height": SIDE, "width": SIDE}
LETTERS = sorted(set("".join(WORDS)))


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def gemma_tokenizer(kind=transformers.GemmaTokenizer, **settings):
    vocabulary = numbered(["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *LETTERS])
    return kind(vocab=vocabulary, merges=[], add_eos_token=True, **settings)


def published_tokenizer():
    """With the settings that SigLIP 2 is published with."""
    return gemma_tokenizer(padding_side="right", model_input_names=["input_ids"])


def clip_tokenizer():
    word_ends = [f"{letter}</w>" for letter in LETTERS]
    vocabulary = numbered([*LETTERS, *word_ends, "<|startoftext|>", "<|endoftext|>"])
    return transformers.CLIPTokenizer(vocab=vocabulary, merges=[])


def bert_tokenizer():
    return transformers.BertTokenizer(vocab=numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))


def text_config(tokenizer, **settings):
    ids = {"pad_token_id": tokenizer.pad_token_id, "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    return SIZES | ids | {"vocab_size": len(tokenizer), "max_position_embeddings": LENGTH} | settings


def siglip(text=None, **pictures):
    tokenizer = published_tokenizer()
    config = transformers.SiglipConfig(text_config=text_config(tokenizer, **text or {}), vision_config=VISION)
    return config, transformers.SiglipProcessor(transformers.SiglipImageProcessor(size=SQUARE, **pictures), tokenizer)


def naflex(tokenizer):
    vision = SIZES | {"patch_size": 8, "num_patches": 9}
    config = transformers.Siglip2Config(text_config=text_config(tokenizer), vision_config=vision)
    pictures = transformers.Siglip2ImageProcessor(patch_size=8, max_num_patches=18)  # A square fills only 16.
    return config, transformers.Siglip2Processor(pictures, tokenizer)


def clip(kind=transformers.CLIPConfig, tokenizer=clip_tokenizer, **text):
    config = kind(text_config=text_config(tokenizer(), **text), vision_config=VISION, projection_dim=12)
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": SIDE}, crop_size=SQUARE)
    return config, transformers.CLIPProcessor(pictures, tokenizer())


def vit_and_bert():
    parts = transformers.ViTConfig(**VISION), transformers.BertConfig(**text_config(bert_tokenizer()))
    config = transformers.VisionTextDualEncoderConfig.from_vision_text_configs(*parts, projection_dim=12)
    pictures = transformers.ViTImageProcessor(size=SQUARE)
    return config, transformers.VisionTextDualEncoderProcessor(pictures, bert_tokenizer())


@dataclass(frozen=True)
class Case:
    parts: object  # a function that gives the config and the processor
    is_numpy: bool = True
    dtype: torch.dtype = torch.float32
    saving: dict = field(default_factory=dict)


SHARDS = {"max_shard_size": "20KB"}
CASES = {
    "siglip": Case(siglip),
    "bf16": Case(siglip, dtype=torch.bfloat16),
    "shards": Case(clip, saving=SHARDS),
    "old-end-id": Case(lambda: clip(eos_token_id=2), dtype=torch.float16),
    "unnormalised": Case(lambda: siglip(do_normalize=False)),
    "naflex": Case(lambda: naflex(published_tokenizer()), dtype=torch.bfloat16, saving=SHARDS),
    "left-padded": Case(lambda: naflex(gemma_tokenizer(transformers.Siglip2Tokenizer))),
    "other-activation": Case(lambda: siglip({"hidden_act": "silu"}), is_numpy=False),
    "aimv2": Case(lambda: clip(transformers.Aimv2Config), is_numpy=False),
    "chinese-clip": Case(lambda: clip(transformers.ChineseCLIPConfig, bert_tokenizer), is_numpy=False),
    "vit-and-bert": Case(vit_and_bert, is_numpy=False, dtype=torch.bfloat16, saving=SHARDS),
}


def save(name, case=None):
    """Save a case in the folder `name`, as a fine-tune would be."""
    case = case or CASES[name]
    config, processor = case.parts()
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config)
    for parameter in model.parameters():  # Fresh biases are zero, and would hide a mistake.
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(case.dtype).save_pretrained(name, **case.saving)
    processor.save_pretrained(name)
    return f"hf:{name}"


@torch.no_grad()
def their_sentences(folder, sentences):
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    options = {"padding": "max_length", "max_length": LENGTH, "truncation": True, "return_tensors": "pt"}
    inputs = transformers.AutoTokenizer.from_pretrained(folder)([text.lower() for text in sentences], **options)
    return model.get_text_features(**inputs).pooler_output.numpy()


@torch.no_grad()
def their_pictures(folder, frames):
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    pictures = [Image.fromarray(frame) for frame in frames]
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt")
    return model.get_image_features(**inputs).pooler_output.numpy()


def our_pictures(backbone, frames, precision="fp32"):
    plan = picture_recipes.plan(Choice(backbone), CLIPS, {})
    embedder = Embedder(Recipe(plan.recipe), Path(), model_folder=plan.model_folder)
    network = picture_recipes.load_network(embedder, Hardware.choose("cpu", precision), precision)
    return network(frames[:, None])


def random_frames():
    return np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE, 3), np.uint8)


def frames_of(video, interpolation):
    resize = Resize(SIDE, SIDE, SIDE, interpolation)
    return list(Sampler(decoder.decode(Path(video)), Fraction(1), resize))


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


@pytest.mark.parametrize("name", CASES)
def test_both_sides_equal_transformers(name):
    backbone = save(name)
    tower = TextTower(ModelFiles.find(backbone))
    assert isinstance(tower.network, NumpyTower) == CASES[name].is_numpy
    vectors, rows = tower.embed(SENTENCES)
    np.testing.assert_allclose(vectors[[own[-1] for own in rows]], their_sentences(name, SENTENCES), atol=2e-5)
    assert [len(own) - 1 for own in rows] == [len(tower.tokens(sentence)) for sentence in SENTENCES]
    assert "".join(token for token, _ in tower.tokens("Red light")) == "redlight"
    assert vectors.shape[1] == tower.dim == tower.recipe().dim

    expected = their_pictures(name, random_frames())
    np.testing.assert_allclose(our_pictures(backbone, random_frames()), expected, atol=1e-4)
    np.testing.assert_allclose(our_pictures(backbone, random_frames(), "bf16"), expected, atol=0.1)


@pytest.mark.parametrize("name", ["siglip", "shards", "left-padded"])
def test_transformers_gives_each_token_the_row_that_numpy_does(name, monkeypatch):
    model = ModelFiles.find(save(name))
    expected, _ = TextTower(model).embed(SENTENCES)
    monkeypatch.setattr(NumpyTower, "if_known", lambda model: None)
    found, _ = TextTower(model).embed(SENTENCES)
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "interpolation"), [("naflex", "bilinear"), ("shards", "bicubic"), ("aimv2", "bicubic")]
)
def test_index_gives_the_rows_of_transformers_and_search_finds_them(name, interpolation, index):
    write_video(Path("raw/a.mp4"))
    index("raw", "--backbone", save(name), "--out", "store", "--set", "skip_alike=false")
    expected = their_pictures(name, frames_of("raw/a.mp4", interpolation))
    np.testing.assert_allclose(Store(Path("store")).features("a"), expected, atol=1e-4)
    assert cli_json("search", "red light", "--store", "store")["moments"]


def test_a_search_with_a_sharded_bf16_naflex_model_imports_no_torch(index):
    write_video(Path("raw/a.mp4"))
    index("raw", "--backbone", save("naflex"))
    code = """
import sys
from momentloc.cli import main
main(["search", "red"], standalone_mode=False)
print({"torch", "transformers"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
    assert "without NaFlex" in index("raw", "--backbone", "hf:naflex", "--out", "new", "--precision", "int8", status=1)


@pytest.mark.parametrize("name", ["naflex", "vit-and-bert"])
def test_imported_rows_are_searched_with_the_model(name):
    backbone = save(name)
    red, blue = their_sentences(name, ["red light", "blue"])
    with h5py.File("rows.h5", "w") as file:
        file["a"] = np.array([blue] * 10 + [red] * 8 + [blue] * 22)
    Path("labels.csv").write_text("video,start,end,sentence,duration\na,10,18,red light,40")
    cli(
        "extract",
        "--dataset",
        "custom",
        "--features",
        "rows.h5",
        "--annotations",
        "labels.csv",
        "--text-model",
        backbone,
    )
    best = cli_json("search", "red light")["moments"][0]
    assert (best["start"] + best["end"]) / 2 == pytest.approx(14, abs=1)


def test_a_run_keeps_every_file_of_the_model(scheduler):
    name = "vit-and-bert"
    backbone = save(name)
    saved = {path.name for path in Path(name).iterdir()}
    Path(name, "optimizer.pt").write_text("not a part of the model")
    write_footage(Path("raw"), 5)
    options = "--backbone", backbone, "--scheduler", scheduler, "--precision", "fp32"
    cli("extract", "--dataset", "custom", "--videos", "raw", "--out", "store", *options)
    cli("train", "--store", "store", "--model", "span", "--epochs", 1, "--set", "hidden=8", "--out", "run")
    shutil.rmtree(name)
    shutil.rmtree("store")
    assert cli_json("locate", "raw/v00.mp4", "red light", "--run", "run")["moments"]
    with adapted.replacing(Path("copy")) as scratch:
        shutil.copytree("run", scratch)
    assert {path.name for path in Path("copy/model").iterdir()} == saved
    shutil.rmtree("run/model")
    assert "Copy the whole run folder" in refusal("locate", "raw/v00.mp4", "red light", "--run", "run")


@pytest.mark.parametrize(("resample", "interpolation"), [(0, "point"), (1, "lanczos"), (4, "area"), (5, "bilinear")])
def test_a_recipe_names_a_filter_that_the_decoder_has(resample, interpolation):
    backbone = save("model", Case(lambda: siglip(resample=resample)))
    assert picture_recipes.plan(Choice(backbone), CLIPS, {}).recipe.preprocessing.interpolation == interpolation
    write_video(Path("a.mp4"))
    assert np.shape(frames_of("a.mp4", interpolation)) == (6, SIDE, SIDE, 3)


def test_a_stores_recipe_outranks_the_preprocessor():
    write_image_text_model(Path("model"))
    made = picture_recipes.plan(Choice("hf:model"), CLIPS, {}).recipe
    edit_json("model/preprocessor_config.json", resample=3)
    assert picture_recipes.plan(Choice("hf:model"), CLIPS, {}).recipe.preprocessing.interpolation == "bicubic"
    assert picture_recipes.plan(Choice("hf:model", stores_recipe=made), CLIPS, {}).recipe == made


def test_a_store_goes_on_resizing_as_it_did(reindex):
    write_image_text_model(Path("model"))
    write_video(Path("raw/a.mp4"))
    reindex("--backbone", "hf:model")
    edit_json("model/preprocessor_config.json", resample=3)
    write_video(Path("raw/b.mp4"), 1)
    assert "Extracting 1 video;" in reindex("--backbone", "hf:model")
    assert cli_json("inspect", "store")["recipe"]["preprocessing"]["interpolation"] == "bilinear"


def test_the_older_layout_is_padded_as_before_and_warns_of_a_tokenizer_that_disagrees(caplog):
    write_image_text_model(Path("model"))
    before = embed_one(TextTower(ModelFiles.find("hf:model")), "red light")
    assert not caplog.text
    edit_json("model/tokenizer_config.json", tokenizer_class="GemmaTokenizer")
    np.testing.assert_array_equal(embed_one(TextTower(ModelFiles.find("hf:model")), "red light"), before)
    assert "not as its tokenizer asks" in caplog.text


def test_a_tokenizer_may_have_only_its_vocabulary_file():
    backbone = save("chinese-clip")
    expected = their_sentences("chinese-clip", ["red light"])[0]
    tokenizers.Tokenizer.from_file("chinese-clip/tokenizer.json").model.save("chinese-clip")
    Path("chinese-clip/tokenizer.json").unlink()
    np.testing.assert_allclose(embed_one(TextTower(ModelFiles.find(backbone)), "red light")[-1], expected, atol=2e-5)
    Path("chinese-clip/vocab.txt").rename("chinese-clip/spiece.model")
    with pytest.raises(MomentlocError, match="lacks the vocabulary of its BertTokenizer"):
        TextTower(ModelFiles.find(backbone)).embed(["red light"])


def test_a_sharded_model_comes_from_the_hub_and_then_needs_no_network(web, monkeypatch):
    served, address, asked = web
    save("naflex")
    shutil.copytree("naflex", served / "model")
    snapshot = Path("snapshots", "a" * 40)
    snapshot.mkdir(parents=True)

    def download(repository, name, revision):
        return shutil.copy(served / repository / name, snapshot)

    def cached(repository, name, revision):
        return str(snapshot / name) if (snapshot / name).exists() else None

    # The hub's library still asks the server about each file, so a missing one raises its real error.
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_url", lambda repository, name, revision: f"{address}{repository}/{name}"
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    model = ModelFiles.find("hf:model")
    assert model.weights_sha256 == ModelFiles.find("hf:naflex").weights_sha256
    assert {path.name for path in snapshot.iterdir()} == {path.name for path in Path("naflex").iterdir()}
    asked.clear()
    assert ModelFiles.of(model.record(), None).folder == snapshot
    assert not asked


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("siglip", "text_model.encoder.layers.0.mlp.fc1.bias"),
        ("siglip", "text_model.encoder.layers.1."),
        ("left-padded", "vision_model.head.probe"),
        ("aimv2", "visual_projection"),
    ],
)
def test_missing_weights_are_an_error(name, lost, index):
    backbone = save(name)
    weights = load_file(f"{name}/model.safetensors")
    kept = {key: tensor.clone() for key, tensor in weights.items() if not key.startswith(lost)}
    save_file(kept, f"{name}/model.safetensors")
    write_video(Path("raw/a.mp4"))
    assert f"{backbone} has no weights for" in index("raw", "--backbone", backbone, status=1)


def test_a_lost_changed_or_misnamed_shard_is_an_error(index):
    write_video(Path("raw/a.mp4"))
    index("raw", "--backbone", save("shards"))
    last = max(Path("shards").glob("*.safetensors"))
    save_file({key: tensor + 1 for key, tensor in load_file(last).items()}, last)
    assert "no longer those that made the features" in refusal("search", "red")
    last.unlink()
    assert f"lacks {last.name}" in refusal("search", "red")
    edit_json("shards/model.safetensors.index.json", weight_map={"logit_scale": "pytorch_model.bin"})
    assert "no safetensors file beside it" in refusal("search", "red")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "bert"}, "'bert' model, not SigLIP or CLIP or another image-text model"),
        ({"model_type": "vit"}, "'vit' model, not"),
        ({"model_type": "llava"}, "'llava' model, not"),
        ({"model_type": "unheard-of"}, "model type `unheard-of`"),
        ({"architecture": "resnet18"}, "has no model_type"),
        ({"model_type": "clip", "auto_map": {"AutoModel": "own.Model"}}, "its own code"),
    ],
)
def test_another_kind_of_model_is_refused(config, message):
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(config))
    write_video(Path("raw/a.mp4"))
    assert message in refusal("index", "raw", "--backbone", "hf:model", "--out", "store")
    assert not Path("store").exists()
