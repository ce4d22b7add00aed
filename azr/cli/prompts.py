"""Print a prompt of each role and task kind, exactly as the model gets it. No weights are loaded.

examples:
  azr prompts experiment=smoke
  azr prompts prompt.style=think prompt.wording=mine.yaml
"""

import json
from argparse import ArgumentParser, Namespace

from azr.cli.arguments import add_launch
from azr.data.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    add_launch(parser)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, by role and kind"
    )


def run(options: Namespace) -> None:
    from azr.trainer.launch import named_config
    from azr.trainer.preview import first_prompts

    prompts = first_prompts(named_config(options.overrides, options.config_dir, options.from_file))
    if options.json:
        print(json.dumps(prompts))
    else:
        print("\n\n".join(printable(f"=== {name} ===\n{text}") for name, text in prompts.items()))
