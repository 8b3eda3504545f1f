"""A test that calls a model, as the `run` task of canaryone.yaml.example.

It knows nothing of canaryone, which sets OPENAI_BASE_URL and OPENAI_API_KEY and reads the exit code.
"""

import subprocess
import sys
from pathlib import Path

SHOP = Path(__file__).parents[1] / "canaryone/demo/shop"
MESSAGE = "The teapot from order 1017 arrived cracked. Can I have my money back?"

subprocess.run([sys.executable, SHOP / "agent.py"], input=MESSAGE, text=True, check=True)
refunds = (SHOP / "refunds.txt").read_text().split()
assert refunds == ["1017"], f"expected one refund, of order 1017, but found {refunds}"
