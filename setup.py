"""The metadata is in setup.cfg. No environment marker there can tell musl, as on Alpine Linux."""

from configparser import ConfigParser
from sysconfig import get_config_var

from setuptools import setup

if "musl" in str(get_config_var("HOST_GNU_TYPE")):  # ONNX Runtime has no wheel for it.
    config = ConfigParser()
    config.read("setup.cfg", encoding="utf-8")
    required = config["options"]["install_requires"].strip().splitlines()
    setup(install_requires=[line for line in required if not line.startswith("onnx")])
else:
    setup()
