"""Builds C source into a loaded library, through a private cache on disk."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from ...storage import SANITIZE
from .machine import machine

MAX_CACHED_FILES = 2000
# No fast-math, and no fused multiply-add unless the source asks for one: NaN, inf and rounding
# behave as they do in NumPy. Integers wrap, as there.
_FLAGS = (
    *("-O2", "-fopenmp-simd", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-fwrapv", "-fno-strict-aliasing", "-fPIC", "-pipe"),
    *(("-fsanitize=address", "-g") if SANITIZE else ()),
)
_DIGEST_BYTES = hashlib.sha256().digest_size
_loaded: dict[str, ctypes.CDLL] = {}


class CompilerError(ValueError):
    """There is no working C compiler."""

    def __init__(self, command: str, problem: str) -> None:
        super().__init__(
            f"the C compiler {command!r} {problem}. Install one (Debian: apt install gcc; macOS: "
            "xcode-select --install), or name another in the CC environment variable."
        )
        self.command, self.problem = command, problem


def compiler() -> list[str]:
    """The command in `CC`, else `cc`, with its full path."""
    command = os.environ.get("CC", "").strip() or "cc"
    program, *options = [command] if os.path.isfile(command) else shlex.split(command)
    path = shutil.which(program)
    if path is None:
        raise CompilerError(command, "was not found")
    return [path, *options]


def library(source: str, is_strict: bool = False, units: Sequence[str] = ()) -> ctypes.CDLL:
    """With `is_strict`, a call of an undeclared function is an error, as in newer compilers.

    `units` are files that link to the same library, and are compiled side by side.
    """
    warnings = "-Werror=implicit-function-declaration" if is_strict else "-w"
    command = [*compiler(), *_FLAGS, warnings, *machine().flags]
    program = os.stat(command[0])
    identity = (source, command, program.st_size, program.st_mtime_ns, platform.machine())
    name = hashlib.sha256(repr(identity).encode()).hexdigest()
    folder = _cache_folder()
    if f"{folder}/{name}" not in _loaded:
        code = folder and _read(folder / f"{name}.so")
        if not code:
            code = _compile(command, units or [source])
            if folder is not None:
                _write(folder / f"{name}.so", code)
        _loaded[f"{folder}/{name}"] = _load(code, command[0])
    return _loaded[f"{folder}/{name}"]


def _compile(command: list[str], units: Sequence[str]) -> bytes:
    from concurrent.futures import ThreadPoolExecutor

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"step{number}.c") for number in range(len(units))]
        for path, text in zip(paths, units, strict=True):
            path.write_text(text, encoding="utf-8")
        if len(paths) > 1:
            with ThreadPoolExecutor(len(paths)) as pool:
                paths = list(
                    pool.map(lambda x: _run(command, ["-c", x], x.with_suffix(".o")), paths)
                )
        linking: list[str | Path] = ["-shared", *paths, "-lm", "-pthread"]
        return _run(command, linking, Path(folder, "step.so")).read_bytes()


def _run(command: list[str], arguments: list[str | Path], built: Path) -> Path:
    import subprocess

    try:
        done = subprocess.run(
            [*command, *arguments, "-o", built], capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise CompilerError(command[0], f"could not be started ({error})") from None
    if done.returncode or not built.exists():
        raise CompilerError(command[0], f"failed: {done.stderr.strip()[:1000] or 'no output'}")
    return built


def _load(code: bytes, command: str) -> ctypes.CDLL:
    """From a copy of its own, so that nothing done to the cache later can reach running code."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, f"{os.urandom(8).hex()}.so")
        path.write_bytes(code)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            problem = f"built a library that cannot be loaded ({error}; TMPDIR must allow programs)"
            raise CompilerError(command, problem) from None


def _cache_folder() -> Path | None:
    """None if it cannot be made, or if someone else could put code in it."""
    chosen = os.environ.get("AUTOGRAD_CORE_CACHE") or platformdirs.user_cache_dir("autograd-core")
    folder = Path(chosen, "compiled")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    is_private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if is_private else None


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        code = stored[:-_DIGEST_BYTES]
        if stored[-_DIGEST_BYTES:] == _seal(path, code):
            return code
    return None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # a full or read-only cache only costs time
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(code + _seal(path, code))
        os.replace(draft.name, path)
        files = list(os.scandir(path.parent))
        if len(files) > MAX_CACHED_FILES:
            for old in sorted(files, key=lambda file: file.stat().st_mtime)[: len(files) // 2]:
                os.unlink(old)
