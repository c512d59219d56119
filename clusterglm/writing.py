"""The one way a file is written: it is replaced whole, or left as it was."""

import os
import uuid
from pathlib import Path

from clusterglm.errors import ClusterGLMError


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ClusterGLMError(f"The path must be a file name, not {type(path).__name__}.")
    return Path(path).expanduser()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """As `write_whole`, in UTF-8 and with one final newline."""
    write_whole(path, (text.rstrip("\n") + "\n").encode(errors="backslashreplace"))


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a draft beside the file, and then rename it."""
    target = as_path(path).resolve()
    if (
        target.suffix.lower() not in ("", as_path(path).suffix.lower())
        and as_path(path).is_symlink()
    ):
        raise ClusterGLMError(
            f"Cannot save to '{path}', which is a link to '{target.name}', a file of another "
            "type. Name another file."
        )
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise ClusterGLMError(
                f"Cannot save to '{path}', which is not a file. Give a file name."
            )
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ClusterGLMError(
            f"Cannot save to '{path}': {error.strerror}. Choose a folder that you can write to, "
            "and close the file if it is open."
        ) from error
