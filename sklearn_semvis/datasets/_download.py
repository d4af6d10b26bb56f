"""Getting an archive: a download that is retried, resumed and checked, and safe unpacking."""

import hashlib
import lzma
import shutil
import tarfile
import time
import zipfile
import zlib
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock

from .._utils import progress_bar

TIMEOUT_SECONDS = 30
PAUSE_SECONDS = (1, 2, 4, 8)  # Before each retry. They start over whenever the file has grown.
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)


def download(url: str, file: Path, md5: str, *, verbose: bool) -> None:
    """Make sure that ``file`` is there with this checksum. A later call resumes a failed one."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(f"{file}.partial")
    with FileLock(f"{file}.lock"):
        if file.is_file() and _md5(file) == md5:
            return
        # A partial file from an earlier run may be at fault, so the download then starts over once.
        for _ in range(1 + partial.exists()):
            _complete(url, partial, verbose)
            if (found := _md5(partial)) == md5:
                partial.replace(file)
                return
            partial.unlink()
    raise OSError(f"its MD5 checksum is {found}, not the official {md5}")


def _md5(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _complete(url: str, partial: Path, verbose: bool) -> None:
    most, n_failures = _size(partial), 0
    while True:
        try:
            return _append_rest(url, partial, verbose)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code not in _PASSING_STATUSES:
                if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and partial.exists():
                    return None  # Nothing is left to send.
                raise
            if _size(partial) > most:
                most, n_failures = _size(partial), 0
            if n_failures == len(PAUSE_SECONDS):
                raise OSError(str(error)) from error
        time.sleep(PAUSE_SECONDS[n_failures])
        n_failures += 1


def _append_rest(url: str, partial: Path, verbose: bool) -> None:
    start = _size(partial)
    headers = {"User-Agent": "sklearn-semvis"} | ({"Range": f"bytes={start}-"} if start else {})
    with urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:  # This server sends only whole files.
            start = 0
        total = response.length and start + response.length
        sizes = {"initial": start, "total": total, "unit": "B", "unit_scale": True}
        with (
            partial.open("ab" if start else "wb") as file,
            progress_bar(None, "Downloading", shown=verbose, **sizes) as progress,
        ):
            while block := response.read1(2**18):
                progress.update(file.write(block))
        if response.length:  # http.client counts this down, and is silent if the connection drops.
            raise HTTPException(f"the connection closed {response.length:,} bytes early")


def unpack_once(archive: Path, folder: Path) -> Path:
    """Unpack into ``folder``, which appears only when it is complete."""
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)  # A killed process may have left it.
            partial.mkdir()
            try:
                _unpack(archive, partial)
                partial.rename(folder)
            except _DAMAGE as error:
                raise ValueError(
                    f"{archive} is damaged, or is not a zip or tar archive. Get it again."
                ) from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    if not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                _check_member(archive, name, plain=True)  # zipfile makes no links.
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                _check_member(archive, member.name, plain=member.isfile() or member.isdir())
                tar.extract(member, folder, set_attrs=False, filter="data")


def _check_member(archive: Path, name: str, *, plain: bool) -> None:
    if not plain or Path(name).anchor or ".." in Path(name).parts:
        raise ValueError(
            f"{archive} was not unpacked: its member {name!r} is a link or a device, or points "
            "outside the archive. Get the data set from its publisher."
        )
