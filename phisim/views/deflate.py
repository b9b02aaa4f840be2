"""Raw deflate in pieces that are made apart, and then joined and closed with END."""

import zlib

END = zlib.compressobj(wbits=-15).flush()
_SAMPLE = 2**16  # Twice as far as deflate looks back.
_USUAL = zlib.Z_DEFAULT_STRATEGY


def piece(content: bytes) -> bytes:
    """A sample of a long one decides how hard to try, since looking for repeats is slow."""
    if len(content) <= 4 * _SAMPLE:
        return _deflated(content)
    sample = content[len(content) // 2 : len(content) // 2 + _SAMPLE]
    with_repeats, with_runs = len(_deflated(sample)), len(_deflated(sample, strategy=zlib.Z_RLE))
    if with_repeats > 0.85 * _SAMPLE:  # Noise, such as the low bytes of addresses.
        return _deflated(content, level=0)
    return _deflated(content, strategy=zlib.Z_RLE if with_runs <= 1.1 * with_repeats else _USUAL)


def _deflated(content: bytes, level: int = 1, strategy: int = _USUAL) -> bytes:
    compressor = zlib.compressobj(level, wbits=-15, strategy=strategy)
    return compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
