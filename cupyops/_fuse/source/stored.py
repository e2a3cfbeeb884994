"""Keeps each rewritten module on disk, beside CuPy's kernels, so that it is rewritten once.

A module has one file, which holds a digest of all that the rewriting depends on and of the file's
own content. One that does not match, for whatever reason, is as good as none.
"""

import hashlib
import marshal
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import CodeType

from ..._runtime.directory import cache_directory
from ..loop_sites import site_for
from ..sites import Site

_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def _rewriters_digest() -> bytes:
    fuse = Path(__file__).parents[1]
    own = (file for folder in (".", "reading", "source") for file in (fuse / folder).glob("*.py"))
    files = *own, fuse.parent / "_graph" / "table.py"
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).digest()


class Stored:
    def __init__(self, source: bytes | str, file: str, how: object) -> None:
        """`how` is whatever else the rewriter is told."""
        interpreter = sys.version, sys.flags.optimize, "no_debug_ranges" in sys._xoptions
        place = ascii((file, how, interpreter, os.environ.get("PYTHONNODEBUGRANGES"))).encode()
        self._path = cache_directory() / "cupyops-rewritten" / hashlib.sha256(place).hexdigest()
        text = source if isinstance(source, bytes) else source.encode(errors="surrogatepass")
        self._key = place, text

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(marshal.dumps((_rewriters_digest(), self._key, content), 0)).digest()

    def load(self) -> CodeType | None:
        """Its sites are then ready."""
        try:
            whole = self._path.read_bytes()
            if whole[:_DIGEST_BYTES] != self._digest(content := whole[_DIGEST_BYTES:]):
                return None
        except OSError:
            return None
        code, sources = pickle.loads(content)
        for key, source in sources:
            site_for(key, source)
        return marshal.loads(code)

    def save(self, code: CodeType, sites: Sequence[Site]) -> None:
        """A cache that cannot be written only costs the next run its time."""
        with suppress(OSError, RecursionError):
            content = pickle.dumps((marshal.dumps(code), [(x.key, x.source) for x in sites]))
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self._path.parent, delete=False) as file:
                try:
                    file.write(self._digest(content) + content)
                    file.close()
                    os.replace(file.name, self._path)
                finally:
                    Path(file.name).unlink(missing_ok=True)
