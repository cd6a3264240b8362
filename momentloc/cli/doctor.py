"""The command that checks an installation, and how its findings are printed."""

import textwrap
from collections.abc import Sequence

import click

import momentloc
from momentloc.cli import options, output
from momentloc.errors import require
from momentloc.progress import counted
from momentloc.results import Diagnosis, StageCheck

LINE_CHARACTERS = 100
LABEL_CHARACTERS = 10


@click.command(cls=options.Command)
@options.device
@options.as_json
def doctor(device: str, as_json: bool) -> None:
    """Try each stage on this machine, and say what limits the speed."""
    options.tune_process()
    result = momentloc.doctor(device=device)
    output.emit(result, as_json, _print_diagnosis)
    failed = [name for name, stage in result["stages"].items() if stage["status"] == "failed"]
    require(result["ok"], f"Not all is well. Failed: {', '.join(failed)}.")


def _print_diagnosis(result: Diagnosis) -> None:
    versions = result["versions"]
    installed = ", ".join(f"{name}={version}" for name, version in versions.items() if version)
    absent = ", ".join(name for name, version in versions.items() if not version)
    _print_entry("Versions", [installed, f"Not here: {absent or 'nothing'}"])

    devices = [f"{each['device']}: {each['name']}, {each['memory_gb']:g} GB" for each in result["devices"]]
    threads = f"{counted(result['cores'], 'core')}; torch uses {counted(result['threads'], 'thread')}"
    _print_entry("Devices", [*devices, threads])

    codecs = [codec if decoder else f"no {codec}" for codec, decoder in result["decoders"].items()]
    _print_entry("Decoders", [", ".join(codecs)])
    models = [f"{name}: {'cached' if is_here else 'not downloaded yet'}" for name, is_here in result["models"].items()]
    _print_entry("Models", models)

    output.say("\nOn generated data:")
    for name, stage in result["stages"].items():
        _print_entry(name, _describe(stage))
    for sentence in result["advice"]:
        output.say("\n" + textwrap.fill(sentence, LINE_CHARACTERS, break_on_hyphens=False))
    if result["ok"]:
        output.say("\nAll is well.")


def _describe(stage: StageCheck) -> list[str]:
    if "speed" not in stage:
        return [f"{stage['status']}: {stage['reason']}"]
    place = f"{stage['device']} in {stage['precision']}" if stage["precision"] else stage["device"]
    verdict = stage["reason"] or f"{stage['speed']:,.1f} {stage['unit']}, on {place}"
    return [
        f"{stage['status']}: {verdict}",
        stage["work"],
        f"{stage['difference']:.2%} from {stage['reference']} (at most {100 * stage['tolerance']:g}%)",
    ]


def _print_entry(label: str, paragraphs: Sequence[str]) -> None:
    """Print paragraphs in a column, with the label beside their first line."""
    for paragraph in paragraphs:
        for line in textwrap.wrap(paragraph, LINE_CHARACTERS - LABEL_CHARACTERS, break_on_hyphens=False):
            output.say(label.ljust(LABEL_CHARACTERS) + line)
            label = ""


COMMANDS = (doctor,)
