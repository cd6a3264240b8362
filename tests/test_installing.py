"""The lock file against pyproject.toml, and the features whose packages Python 3.14 lacks."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

import momentloc
from momentloc import Moment, MomentlocError
from momentloc.encoders.text import sources


def applying(lines, environment):
    requirements = map(Requirement, lines)
    return [each for each in requirements if not each.marker or each.marker.evaluate(environment)]


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(("system", "machine"), [("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")])
def test_the_lock_satisfies_pyproject(python, system, machine):
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_system": system,
        "sys_platform": system.lower(),
        "platform_machine": machine,
    }
    versions = {}
    for pinned in applying((ROOT / "requirements.lock").read_text().splitlines(), environment):
        [pin] = pinned.specifier
        assert pin.operator == "==", f"{pinned} is not one version"
        versions[canonicalize_name(pinned.name)] = pin.version

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = settings["build-system"]["requires"] + settings["dependency-groups"]["lock"]
    wanted += settings["project"]["dependencies"]
    for extra in settings["project"]["optional-dependencies"].values():
        wanted += [line for line in extra if not line.startswith("momentloc")]
    for requirement in applying(wanted, environment):
        version = versions.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement} is locked at {version}. Run `make lock`."


def test_binary_word_vectors_say_that_they_need_gensim(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    Path("v.bin").write_bytes(b"1 1\nthe \0\0\0\0")
    with pytest.raises(MomentlocError, match="needs gensim"):
        sources.open_source("v.bin", [])


def test_a_timeline_names_the_package_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentimelineio", None)
    moments = [Moment(video="a", start=0, end=1, score=1)]
    with pytest.raises(MomentlocError, match="pip install opentimelineio"):
        momentloc.export(moments, "a.otio")
    assert momentloc.export(moments, "a.csv") == [Path("a.csv")]
