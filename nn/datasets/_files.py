"""Finds, downloads and checks the files of a data set."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import platformdirs

_VARIABLE = "AUTOGRAD_CORE_DATA"


class File(NamedTuple):
    name: str  # its path inside the data folder
    sha256: str
    url: str | None = None
    # Where a system package installs it, and that copy's checksum: it may be compressed anew.
    installed: tuple[Path, str] | None = None


def folder() -> Path:
    """Where data sets are kept: `AUTOGRAD_CORE_DATA` if it is set, else the user's cache."""
    chosen = os.environ.get(_VARIABLE)
    return Path(chosen).expanduser() if chosen else _cache()


def _cache() -> Path:
    return platformdirs.user_cache_path("autograd-core") / "data"


def contents(title: str, *files: File, otherwise: str = "") -> list[bytes]:
    """The checked bytes of each file. A folder that the user chose is only ever read."""
    root, is_ours = folder(), not os.environ.get(_VARIABLE)
    found: dict[File, bytes] = {}
    for file in files:
        path, (installed, repacked) = root / file.name, file.installed or (None, None)
        path = installed if installed and installed.is_file() and not path.is_file() else path
        if path.is_file():
            data = path.read_bytes()
            if hashlib.sha256(data).hexdigest() in (file.sha256, repacked):
                found[file] = data
            elif not (is_ours and file.url):
                source = f" from {file.url}" if file.url else ""
                raise ValueError(
                    f"{path} is damaged or is another file: its SHA-256 checksum should be "
                    f"{file.sha256}. Unpacking it or changing its line ends has this effect too. "
                    f"Replace it with an unchanged copy{source}."
                )
    for file in files:
        if file not in found:
            cause = _download(file, root) if is_ours else f"{_VARIABLE} is set, so none is fetched"
            if cause is not None:
                wanted = [f"  {root / f.name}\n    from {f.url}\n" for f in files if f not in found]
                raise FileNotFoundError(
                    f"{title} needs files that are missing ({cause}). Put them here, without "
                    f"unpacking them:\n{''.join(wanted)}Or set {_VARIABLE} to a folder that has "
                    f"them under the same names. {otherwise}".strip()
                )
            found[file] = (root / file.name).read_bytes()
    return [found[file] for file in files]


def _download(file: File, root: Path) -> str | None:
    """Fetch one file, which appears only once it is whole. Return the cause of any failure."""
    try:
        import pooch
    except ImportError:
        return "downloading needs pooch: pip install 'autograd-core[data]'"
    path = root / file.name
    try:
        pooch.retrieve(file.url, f"sha256:{file.sha256}", path.name, path.parent, progressbar=True)
    except (OSError, ValueError) as error:  # ValueError is a wrong checksum
        return f"the download failed: {error}"
    return None
