"""Write the synthetic stores, runs and answers of a release into an empty folder, with that release's own code.

PYTHONPATH=CHECKOUT:CHECKOUT/tests python write.py FOLDER
"""

import json
import os
import shutil
import sys
from pathlib import Path

import torch
import transformers
from support import TINY_BACKBONE, TINY_MODELS, WORDS, cli, cli_json, sets, write_footage, write_learnable_features

import momentloc

SENTENCE = "the light is red"
FP32 = "--precision", "fp32", "--device", "cpu"


def write_text_encoder(folder):
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=32, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=32).save_pretrained(folder)


def answers_of(run, store):
    place = "--run", run, "--store", store, *FP32
    library = momentloc.load_run(run, device="cpu", precision="fp32").open_store(store)
    answers = {
        "inspect": cli_json("inspect", run),
        "evaluate": cli_json("evaluate", *place),
        "search": cli_json("search", SENTENCE, *place),
        "explain": library.video(next(iter(library.durations))).explain(SENTENCE),
        "results": library.results(),
    }
    if store == "store":
        answers["locate"] = cli_json("locate", "footage/v04.mp4", SENTENCE, "--run", run, *FP32)
    shutil.copytree(run, "resumed")
    cli("train", "--store", store, "--out", "resumed", "--resume", "--epochs", 3, *FP32)
    answers["third_epoch_loss"] = cli_json("inspect", "resumed")["history"][2]["loss"]
    shutil.rmtree("resumed")
    return answers


def main():
    os.chdir(sys.argv[1])
    write_footage(Path("footage"), 5)
    features = write_learnable_features(Path("features"), 8)
    write_text_encoder("bert")
    videos = "--dataset", "custom", "--videos", "footage", *TINY_BACKBONE
    cli("extract", *videos, "--words", "features/words.txt", "--out", "store")
    cli("extract", *features, "--words", "hf:bert", "--out", "imported")
    answers = {store: cli_json("inspect", store) for store in ("store", "imported")}
    for run, model, store in [*((model, model, "store") for model in TINY_MODELS), ("span-bert", "span", "imported")]:
        cli("train", "--store", store, "--model", model, "--out", run, "--epochs", 2, *sets(TINY_MODELS[model]), *FP32)
        answers[run] = answers_of(run, store)
        shutil.rmtree(Path(run, "tensorboard"))  # its files are named after the host
    Path("answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()
