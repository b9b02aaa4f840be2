"""Raw deflate in pieces that are made apart, and then joined and closed with END."""

import zlib

END = zlib.compressobj(wbits=-15).flush()
_SAMPLE = 2**16  # Twice as far as deflate looks back.


def piece(content: bytes) -> bytes:
    """Noise, such as the low bytes of addresses, is slow to compress and gets no smaller."""
    middle = len(content) // 2
    sample = content[middle : middle + _SAMPLE]
    is_noise = len(content) > 4 * _SAMPLE and len(_deflated(sample, level=1)) > 0.85 * _SAMPLE
    return _deflated(content, level=0 if is_noise else 1)


def _deflated(content: bytes, level: int) -> bytes:
    compressor = zlib.compressobj(level, wbits=-15)
    return compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
