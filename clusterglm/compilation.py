"""Numba compilation with a disk cache whose failure costs only a recompilation."""

import contextlib
import pickle
import zlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, serialize


class _ChecksumCacheImpl(caching.CompileResultCacheImpl):
    """Stores a CRC with the machine code, because LLVM aborts on a corrupt object file."""

    def reduce(self, result: Any) -> tuple[bytes, int]:
        payload = serialize.dumps(super().reduce(result))
        return payload, zlib.crc32(payload)

    def rebuild(self, target_context: Any, entry: tuple[bytes, int]) -> Any:
        payload, checksum = entry
        if zlib.crc32(payload) != checksum:
            raise ValueError("The cache entry does not match its checksum.")
        return super().rebuild(target_context, pickle.loads(payload))


class _RecoveringCache(caching.FunctionCache):
    """Treats a corrupt entry as a cache miss, and ignores a failure to write."""

    _impl_class = _ChecksumCacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a corrupt file can raise any exception
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


def compile_cached(
    function: Callable[..., Any], signature: str | None = None, **options: Any
) -> Callable[..., Any]:
    """As ``numba.njit(signature, cache=True, **options)(function)``."""
    dispatcher = numba.njit(**options)(function)
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set
        return function
    with contextlib.suppress(RuntimeError, OSError):  # no cache directory is writable
        dispatcher._cache = _RecoveringCache(function)  # what Dispatcher.enable_caching() sets
    if signature is not None:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return dispatcher
