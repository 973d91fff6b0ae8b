"""Prints a dashboard's queries as recording rules, so that promtool can parse them."""

import json
import sys
from pathlib import Path

panels = json.loads(Path(sys.argv[1]).read_text())["panels"]
rules = [
    {
        "record": f"panel:{panel['id']}:{target['refId']}",
        "expr": target["expr"].replace("$__rate_interval", "1m"),
    }
    for panel in panels
    for target in panel["targets"]
]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
