"""Downloading a model from the Hugging Face hub into the hub's own cache."""

import errno
import os
import sys
import time
from pathlib import Path

# In order of preference. A large model has shards, listed in a file that ends in .index.json.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
TOKENIZER = "tokenizer.json"

_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS = 10, 60
_N_TRIES, _BUSY = 6, (429, 500, 502, 503, 504)
_UNWRITABLE = errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR


def cannot_load(name: str, cause: object) -> OSError:
    reason = " ".join(str(cause).split())[:300].rstrip(".")
    return OSError(
        f"Cannot load {name!r} as a vision model: {reason}. Give the name of one on the Hugging "
        "Face hub, or a folder with a saved model and its image processor."
    )


def download(name: str, revision: str | None) -> Path:
    """The folder of this revision, or of the latest. A busy hub is asked again."""
    from huggingface_hub import constants, errors

    # Setting HF_HUB_DISABLE_TELEMETRY would come too late if the user had imported it already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    n_failures = 0
    while True:
        try:
            return _download(name, revision)
        except errors.HFValidationError as error:
            raise cannot_load(name, "there is no such folder") from error
        except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
            cause = "there is no such folder, and the hub has no such model that you may read"
            raise cannot_load(name, cause) from error
        except Exception as error:  # The HTTP client's errors have no base class that is exported.
            n_failures += 1
            response = getattr(error, "response", getattr(error.__cause__, "response", None))
            if n_failures == _N_TRIES or response is None or response.status_code not in _BUSY:
                raise _failure(name, error, constants.HF_HUB_CACHE) from error
            asked = response.headers.get("Retry-After", "")
            time.sleep(min(int(asked) if asked.isdigit() else 2**n_failures, _LONGEST_WAIT_SECONDS))


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    # Unlike a download, this is not retried, so it fails quickly where there is no network.
    listing = model_info(name, revision=revision, timeout=_TIMEOUT_SECONDS)
    files = _needed([sibling.rfilename for sibling in listing.siblings or ()])
    plans = [hf_hub_download(name, file, revision=listing.sha, dry_run=True) for file in files]
    if n_bytes := sum(plan.file_size or 0 for plan in plans if plan.will_download):
        print(f"Downloading {name} ({n_bytes / 1e6:,.0f} MB), only this once.", file=sys.stderr)
    paths = [hf_hub_download(name, file, revision=listing.sha) for file in files]
    return Path(paths[0]).parent


def _needed(names: list[str]) -> list[str]:
    """The settings, and the weights in one format. A repository often has them in several."""
    extras = ("preprocessor_config.json", "processor_config.json", TOKENIZER)
    settings = ["config.json", *(name for name in names if name in extras)]
    for weights in WEIGHT_FILES:
        if weights in names:
            return [*settings, weights]
        if (index := f"{weights}.index.json") in names:
            stem, suffix = os.path.splitext(weights)
            shards = [n for n in names if n.startswith(f"{stem}-") and n.endswith(suffix)]
            return [*settings, index, *shards]
    return settings


def _failure(name: str, error: Exception, cache: str) -> OSError:
    reason = " ".join(str(error).split())[:200].rstrip(".")
    if getattr(error, "errno", None) in _UNWRITABLE:
        return OSError(
            f"The model {name!r} cannot be saved in {cache} ({reason}). Make room there, or set "
            "HF_HOME to a folder that you can write to."
        )
    return ConnectionError(
        f"The model {name!r} is not on this machine, and downloading it failed ({reason}). "
        f"Connect to the internet once, or run `hf download {name} --local-dir FOLDER` on "
        "another machine, copy the folder here, and give it as the model."
    )
