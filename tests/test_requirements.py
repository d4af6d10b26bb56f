"""ONNX Runtime is required only where it has wheels."""

import runpy
import sys
from configparser import ConfigParser
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def required(lines, **environment):
    found = map(Requirement, lines)
    return {each.name for each in found if not each.marker or each.marker.evaluate(environment)}


@pytest.mark.parametrize(
    ("python", "system", "machine", "has_wheels"),
    [
        ("3.11", "linux", "x86_64", True),
        ("3.14", "linux", "aarch64", True),
        ("3.13", "darwin", "arm64", True),
        ("3.12", "win32", "AMD64", True),
        ("3.15", "linux", "x86_64", False),
        ("3.12", "linux", "ppc64le", False),
        ("3.12", "freebsd14", "arm64", False),
    ],
)
def test_the_markers(python, system, machine, has_wheels):
    config = ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    lines = config["options"]["install_requires"].strip().splitlines()
    names = required(lines, python_version=python, sys_platform=system, platform_machine=machine)
    assert ("onnxruntime" in names) == ("onnx" in names) == has_wheels and "numpy" in names


def test_a_build_on_alpine_leaves_it_out(monkeypatch):
    given = {}
    monkeypatch.setitem(sys.modules, "setuptools", SimpleNamespace(setup=given.update))
    monkeypatch.setattr("sysconfig.get_config_var", lambda name: "x86_64-alpine-linux-musl")
    monkeypatch.chdir(ROOT)
    runpy.run_path("setup.py")
    names = required(given["install_requires"])
    assert "numpy" in names and names.isdisjoint({"onnx", "onnxruntime"})
