"""Print the lowest version of each dependency that setup.cfg allows, as pip requirements."""

from configparser import ConfigParser
from pathlib import Path

config = ConfigParser()
config.read(Path(__file__).parents[1] / "setup.cfg", encoding="utf-8")
extras = config["options.extras_require"]
lists = [extras[name] for name in ("plot", "surf", "parquet", "dask", "test")]
print("\n".join([config["options"]["install_requires"], *lists]).replace(">=", "=="))
