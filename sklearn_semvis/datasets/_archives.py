"""Safe unpacking of untrusted archives."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError)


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
