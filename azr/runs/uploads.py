"""Sending a run's model and checkpoints to the Hub. A failure never stops training."""

import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from azr.config.schema import UploadConfig
from azr.data.hub import refuse_public, upload
from azr.errors import RunError, UserError
from azr.runs.checkpoints import step_name
from azr.runs.stored import StoredRun
from azr.types import Progress


class Uploads:
    """Uploads checkpoints and the final model to the Hub, on a background thread."""

    def __init__(self, config: UploadConfig, run: StoredRun, progress: Progress) -> None:
        self._config, self._run, self._progress = config, run, progress
        self._thread = ThreadPoolExecutor(1, "azr-upload")
        self._staging = run.path / ".uploading"
        self._waiting: tuple[Future[None], Path] | None = None

    def __enter__(self) -> Self:
        if self._config.repo and not self._config.public:
            try:
                refuse_public(self._config.repo, "model")
            except UserError:
                raise
            except Exception:  # it is new, or the Hub is out of reach. Each upload asks again
                pass
        shutil.rmtree(self._staging, ignore_errors=True)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._thread.shutdown(cancel_futures=failure is not None)
        shutil.rmtree(self._staging, ignore_errors=True)

    def send_checkpoint(self, step: int) -> None:
        """Queue a checkpoint for upload, as a run folder that can be resumed.

        It replaces an earlier checkpoint whose upload has not yet begun.
        """
        if not (self._config.repo and self._config.checkpoints):
            return
        if self._waiting and self._waiting[0].cancel():
            shutil.rmtree(self._waiting[1])
            self._progress.warn(f"Uploads are behind, so {self._waiting[1].name} is left out.")
        folder = self._staging / step_name(step)
        try:  # hard links keep its files when the checkpoint is pruned
            copy = folder / "checkpoints" / folder.name
            shutil.copytree(self._run.checkpoints.path(step), copy, copy_function=os.link)
            for name in ("run.json", "config.yaml", "metrics.jsonl"):
                shutil.copy(self._run.path / name, folder)
        except OSError as error:
            self._progress.warn(f"{folder.name} is not uploaded: {error}")
            return
        self._waiting = self._thread.submit(self._send, folder, folder.name), folder

    def send_model(self) -> None:
        if self._config.repo:
            self._thread.submit(self._send, self._run.model, None).result()

    def _send(self, folder: Path, branch: str | None) -> None:
        try:
            url = upload(folder, self._config.repo or "", "model", self._config.public, branch)
        except (RunError, UserError) as error:
            self._progress.warn(f"{error} `azr share` can send the model later.")
        else:
            self._progress.say(f"Uploaded {branch or 'the model'} to {url}")
        if branch:
            shutil.rmtree(folder)
