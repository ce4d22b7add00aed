"""Make a run's model, LoRA adapter or task buffers ready for others, in a folder or on the Hub.

examples:
  azr share runs/quick-default buffers --output my-tasks
  azr share runs/lora/checkpoints/step-000100 adapter --output my-adapter
  azr share runs/quick-default model --repo me/my-model
"""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from azr.data.text import printable
from azr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN", type=Path, help="a run, or a checkpoint of one")
    parser.add_argument("what", choices=("model", "adapter", "buffers"))
    parser.add_argument("--output", metavar="DIR", type=Path, help="a new folder to write")
    parser.add_argument("--repo", metavar="OWNER/NAME", help="a Hub repository to upload to")
    parser.add_argument(
        "--public", action="store_true", help="allow a public repository, or make one"
    )
    parser.add_argument(
        "--trust-remote-code",
        action="store_true",
        help="run the model's or the task kinds' own Python",
    )
    parser.add_argument(
        "--style", choices=("direct", "think", "plain"), help="of the buffers' prompts (direct)"
    )


def run(options: Namespace) -> None:
    from azr.data.hub import upload
    from azr.interop.sharing import prepare
    from azr.runs.checkpoints import whole_folder

    if not (options.repo or (options.output and not options.public)):
        raise UserError("Say where it goes: --output DIR, or --repo OWNER/NAME with any --public.")
    if options.style and options.what != "buffers":
        raise UserError("--style has an effect only on buffers.")
    with tempfile.TemporaryDirectory(prefix="azr-share-") as scratch:
        output = (options.output or Path(scratch, "shared")).expanduser()
        if output.exists():
            raise UserError(f"{output} exists already. Name a new folder for --output.")
        try:
            with whole_folder(output) as folder:
                unprompted = prepare(
                    options.source.expanduser(),
                    options.what,
                    folder,
                    options.trust_remote_code,
                    options.style or "direct",
                )
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise UserError(f"{output} cannot be written: {error.strerror}.") from None
        for kind in unprompted:
            note = f"The {kind} tasks have no prompt. With --trust-remote-code, the kind writes it."
            print(printable(note), file=sys.stderr)
        if options.output:
            print(printable(str(output)))
        if options.repo:
            kind = "dataset" if options.what == "buffers" else "model"
            print(printable(upload(output, options.repo, kind, options.public)))
