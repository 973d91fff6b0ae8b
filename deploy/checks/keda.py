"""Checks KEDA's resources against models generated from its CRDs, and prints the other resources."""

import sys
from pathlib import Path

import yaml
from cloudcoil.models.keda import v1alpha1

for resource in yaml.safe_load_all(Path(sys.argv[1]).read_text()):
    if not resource["apiVersion"].startswith("keda.sh/"):
        print(yaml.safe_dump(resource, explicit_start=True))
        continue
    getattr(v1alpha1, resource["kind"]).model_validate(resource, extra="forbid")
    print(f"{resource['kind']} is valid", file=sys.stderr)
