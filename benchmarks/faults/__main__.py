"""python -m benchmarks.faults [--kills N] [--promotions N] [--engine E] [--only PATTERN]"""

import argparse
import re
import tempfile
from pathlib import Path

from benchmarks.faults.rig import ENGINES, Rig
from benchmarks.faults.stalls import stalls
from benchmarks.faults.suite import scenarios

parser = argparse.ArgumentParser(description="Do faults to a real deployment.")
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--promotions", type=int, default=200)
parser.add_argument("--engine", choices=ENGINES)
parser.add_argument("--only", default="", help="a regular expression for the scenarios' names")
options = parser.parse_args()

*faults, last = scenarios(options.kills, options.promotions).items()
print("| Database | Fault | Result |\n|---|---|---|")
for engine in [options.engine] if options.engine else ENGINES:
    with tempfile.TemporaryDirectory() as folder, Rig(engine, Path(folder)) as rig:
        for name, scenario in [*faults, ("Heavy work", stalls), last]:
            if re.search(options.only, name):
                print(f"| {engine} | {name} | {scenario(rig)} |", flush=True)
