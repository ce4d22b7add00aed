import json
import zlib
from random import Random

from azr.runs.checkpoints import Checkpoints


def test_a_checksum_is_the_crc_of_the_whole_file_and_finds_one_changed_bit(tmp_path):
    checkpoints, content = Checkpoints(tmp_path), Random(0).randbytes(9_000_001)  # several blocks
    with checkpoints.saving(1, {}) as folder:
        (folder / "weights").write_bytes(content)
    manifest = json.loads((checkpoints.path(1) / "manifest.json").read_text())
    assert manifest["files"]["weights"] == {"bytes": len(content), "crc32": zlib.crc32(content)}
    assert checkpoints.damage(1) is None
    (checkpoints.path(1) / "weights").write_bytes(bytes([content[0] ^ 1]) + content[1:])
    assert "weights is not as it was saved" in checkpoints.damage(1)
    (checkpoints.path(1) / "weights").unlink()
    assert "weights: No such file" in checkpoints.damage(1)
