"""zedsuite's side of the automata benchmark: `llk` or `genesess`, on the files in the working folder."""

import json
import sys
import time
from pathlib import Path

from zedsuite.genesess import GenESeSS
from zedsuite.zutil import Llk


def main(job: str, epsilon: float) -> None:
    data = json.loads(Path("data.json").read_text())
    if job == "llk":
        work = Llk(data=data, pfsafile="given.pfsa")
    else:
        work = GenESeSS(data=data, outfile="found.pfsa", data_type="symbolic", force=True, eps=epsilon)
    start = time.process_time()
    result = work.run()
    seconds = time.process_time() - start
    if job == "genesess":
        result = {"emit": work.probability_morph_matrix, "next": work.connectivity_matrix}
    Path("result.json").write_text(json.dumps([seconds, result]))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
