"""Score a model, a run or a checkpoint on benchmarks, or score saved responses.

keys (docs/evaluation.md has them all):
  benchmarks=[NAME,...]   or the suites code, math and paper
  model.path=PATH         a Hub id, a model's folder, a run or one of its checkpoints
  responses=FILE          rows {id, responses}, in place of a model
  data.NAME=FILE          a local file in place of the Hub, or questions of your own
  limit=N  samples=N  max_tokens=N  prompt.style=STYLE  output=DIR

examples:
  azr eval model.path=runs/quick-default benchmarks=[heldout,cruxeval_o]
  azr eval model.path=Qwen/Qwen2.5-Coder-3B benchmarks=[gsm8k] samples=8 limit=100
  azr eval responses=samples.jsonl benchmarks=[humaneval_plus] output=scored
"""

from argparse import ArgumentParser, Namespace

from azr.api import evaluate
from azr.data.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="config overrides")


def run(options: Namespace) -> None:
    print(printable(evaluate(options.overrides).summary))
