"""The one way that ogive writes a file: whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ogive.errors import InputError

PathLike = str | os.PathLike[str]


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse a path that names a folder or an input. Call it before long work."""
    target = Path(path).expanduser()
    if os.path.isdir(target):
        raise InputError(f"{target} is a folder. Give the name of the file to write.")
    for source in inputs:
        if _same_file(target, Path(source).expanduser()):
            raise InputError(
                f"Writing {target} would overwrite the input {source}. Choose another name."
            )
    return target


def check_distinct(targets: Iterable[Path]) -> None:
    """Refuse two outputs that would be one file."""
    seen: set[str] = set()
    for target in targets:
        if (real := os.path.realpath(target)) in seen:
            raise InputError(f"Two outputs are both named {target}. Give each its own name.")
        seen.add(real)


def write_file(path: PathLike, content: str | bytes, inputs: Iterable[PathLike] = ()) -> Path:
    """Write text (as UTF-8) or bytes, making the folder if need be, and return the path."""
    target = check_target(path, inputs)
    data = content.encode() if isinstance(content, str) else content
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)  # A pipe or a device cannot be replaced.
        else:
            _replace(Path(os.path.realpath(target)), data)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}. Close the file if another program has it "
            "open, or choose another place."
        ) from None
    return target


def for_part(path: Path, name: str) -> Path:
    """The file for one subscale, such as `scores-anxiety.png`; with no name, the path itself."""
    return path.with_stem(f"{path.stem}-{name}") if name else path


def _replace(target: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".ogive-{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _same_file(one: Path, other: Path) -> bool:
    resolved = os.path.realpath(one), os.path.realpath(other)
    try:
        return os.path.samefile(*resolved)
    except OSError:
        return resolved[0] == resolved[1]
