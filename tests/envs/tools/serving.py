import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def retriever(corpus):
    """The URL of a real `azr retriever`."""
    command = [sys.executable, "-m", "azr", "retriever", str(corpus), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stderr.readline())[0]
        finally:
            process.terminate()
