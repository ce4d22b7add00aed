"""A file's CRC-32 on several threads, since the GPUs are idle while a checkpoint is read back."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

_BLOCK_BYTES = 1 << 22
_THREADS = 16


def crc32_of(file: Path) -> int:
    with file.open("rb") as stream, ThreadPoolExecutor(_THREADS) as threads:
        blocks = file.stat().st_size // _BLOCK_BYTES

        def read(block: int) -> bytes:
            return os.pread(stream.fileno(), _BLOCK_BYTES, block * _BLOCK_BYTES)

        checksum = 0
        for of_block in threads.map(lambda block: zlib.crc32(read(block)), range(blocks)):
            checksum = _after_a_block(checksum) ^ of_block
        return zlib.crc32(read(blocks), checksum)


def _after_a_block(checksum: int) -> int:
    """A CRC is linear, so each of its bits changes the next block's CRC in one fixed way."""
    change = 0
    for bit in range(32):
        if checksum >> bit & 1:
            change ^= _effect_of(bit)
    return change


@cache
def _effect_of(bit: int) -> int:
    zeros = bytes(_BLOCK_BYTES)
    return zlib.crc32(zeros, 1 << bit) ^ zlib.crc32(zeros)
