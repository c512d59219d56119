"""Compressed files, and the limit on how far they may expand."""

import importlib
import io
import mmap

from clusterglm.errors import ClusterGLMError

Content = bytes | mmap.mmap

_MODULES = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}
_MODULES |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
# Tables shrink about 3 to 30 times. A file is refused only if it exceeds both limits.
_MAX_RATIO = 200
_MAX_SIZE_AT_ANY_RATIO = 2**28
_CHUNK_SIZE = 2**24


def decompress(content: Content) -> Content:
    """Return `content` decompressed, or unchanged if it is not gzip, bzip2, xz or zstd."""
    name = next((name for magic, name in _MODULES.items() if content[: len(magic)] == magic), None)
    if name is None:
        return content
    output = io.BytesIO()
    with importlib.import_module(f"compression.{name}").open(io.BytesIO(content)) as stream:
        while output.write(stream.read(_CHUNK_SIZE)):
            check_expanded_size(output.tell(), len(content))
    return output.getvalue()


def check_expanded_size(size: int, compressed_size: int) -> None:
    if size > max(_MAX_RATIO * compressed_size, _MAX_SIZE_AT_ANY_RATIO):
        raise ClusterGLMError(
            f"It expands to over {_MAX_SIZE_AT_ANY_RATIO >> 20} MiB and over {_MAX_RATIO} times "
            "its size, which is the limit. If it is a real table, save it as uncompressed CSV."
        )
