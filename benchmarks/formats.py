"""Reading X12, FHIR and HL7 v2 into validated events, beside a parser that only parses.

`python -m benchmarks.formats COUNT [INPUT...]` reads larger files once, and prints time and peak memory.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import ROOT, SHARED_DATA, Row, peer_python, side_by_side

RECORDS = 10_000
PEERS = ["pyx12==4.0.0", "hl7lw==0.1.2", "hl7==0.4.5", "orjson"]
CODES = ["E119", "I10", "J449", "N1831", "I509", "F329", "M545", "E785", "K219", "Z7984", "R079", "G4733"]
BLUE_BUTTON = SHARED_DATA / "feeds" / "fhir" / "bluebutton_eob_bundle.json"
TERMS = "http://terminology.hl7.org/CodeSystem/"

_TIMED = """
import sys, time
{imports}
start, count = time.process_time(), 0
{work}
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0]
print(count, time.process_time() - start, int(peak) / 1024)
"""
_OURS = (
    "from core.feeds.documents import document_format\n"
    "from core.feeds.records import Accepted, ReadOptions\n"
    "from streams.feeds.documents import Documents",
    """
with Documents(ReadOptions()) as documents, open(sys.argv[1], "rb") as file:
    kind = document_format(file.peek())
    for records in documents.read(file, kind, ""), (record for _, record in documents.finish()):
        count += sum(type(record) is Accepted and record.event.type != "member" for record in records)
""",
)
_PYX12 = (
    "from pyx12.x12file import X12Reader",
    "count = sum(segment.get_seg_id() == 'CLM' for segment in X12Reader(sys.argv[1]))",
)
_HL7LW = (
    "from hl7lw import Hl7Parser",
    """
parser = Hl7Parser()
for message in open(sys.argv[1], newline="\\n"):
    count += bool(parser.parse_message(message[:-1]).segments)
""",
)
_PYTHON_HL7 = (
    "import hl7",
    "count = sum(bool(hl7.parse(message)) for message in open(sys.argv[1], newline='\\n'))",
)
_ORJSON = ("import orjson", "count = sum(bool(orjson.loads(line)) for line in open(sys.argv[1], 'rb'))")
_JSON = ("import json", "count = len(json.load(open(sys.argv[1]))['entry'])")


def _visits(count: int) -> Iterator[tuple[int, int, str, list[str]]]:
    """Number, patient, day and codes. Patients are spread over the file, as in a daily batch."""
    draw = random.Random(0)
    for number in range(count):
        day = f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}"
        yield number, draw.randrange(count // 10 + 1), day, draw.sample(CODES, 4)


def _x12(count: int) -> Iterator[str]:
    yield f"ISA*00*{'':10}*00*{'':10}*ZZ*{'A':15}*ZZ*{'B':15}*250102*0800*^*00501*000000001*0*P*:~"
    yield "GS*HC*A*B*20250102*0800*1*X*005010X222A1~ST*837*0001*005010X222A1~BHT*0019*00*1*20250102*0800*CH~"
    yield "HL*1**20*1~NM1*85*2*HILL CLINIC*****XX*1700000008~"
    for number, patient, day, codes in _visits(count):
        served = day.replace("-", "")
        lines = (
            f"LX*{line}~SV1*HC:9921{line}*40*UN*1***1:2~DTP*472*D8*{served}~REF*6R*{number}-{line}~"
            for line in (1, 2, 3)
        )
        yield (
            f"HL*{number + 2}*1*22*0~SBR*P*18*G1******CI~NM1*IL*1*OKAFOR*NIA****MI*W{patient}~N3*5 ELM ST~"
            "N4*AKRON*OH*44301~DMG*D8*19800517*F~NM1*PR*2*LAKE HEALTH*****PI*PLAN7~"
            f"CLM*K{number}*120***11:B:1*Y*A*Y*Y~HI*ABK:{'*ABF:'.join(codes)}~"
            f"NM1*82*1*VOSS*JO****XX*1700000016~{''.join(lines)}\n"
        )
    yield f"SE*{count * 22 + 5}*0001~GE*1*1~IEA*1*000000001~"


def _hl7(count: int) -> Iterator[str]:
    for number, patient, day, codes in _visits(count):
        time = day.replace("-", "") + "093000-0500"
        body = [f"DG1|{place}||{code}^Diagnosis^I10|||F" for place, code in enumerate(codes, 1)]
        if number % 2:
            body = [f"OBR|1|O{number}|F{number}|24323-8^Metabolic panel^LN|||{time}"] + [
                f"OBX|{test}|NM|234{test}-7^Test^LN||{number % 97}.{test}|mmol/L|3.9-5.5|H|||F|||{time}"
                for test in range(1, 9)
            ]
        segments = [
            f"MSH|^~\\&|EHR|HILL|||{time}||{'ORU^R01' if number % 2 else 'ADT^A08'}|{number}|P|2.5.1",
            f"PID|1||M{patient}^^^HILL^MR||OKAFOR^NIA||19800517|F|||5 ELM ST^^AKRON^OH^44301",
            f"PV1|1|I|W3^12^1||||17^VOSS^JO{'|' * 12}V{number // 2}{'|' * 25}{time}",
        ]
        yield "\r".join([*segments, *body, "\n"])


def _concept(system: str, code: str) -> dict[str, object]:
    return {"coding": [{"system": system, "code": code, "display": code.capitalize()}]}


def _resources(kind: str, count: int) -> Iterator[str]:
    """Professional claims of three lines, with the amounts that the CARIN profile asks for."""
    adjudication = [
        {"category": _concept(TERMS + "adjudication", code), "amount": {"value": 40.25, "currency": "USD"}}
        for code in ("submitted", "eligible", "deductible", "copay", "benefit")
    ]
    item = {
        "productOrService": _concept("http://www.ama-assn.org/go/cpt", "99213"),
        "locationCodeableConcept": _concept(
            "https://www.cms.gov/Medicare/Coding/place-of-service-codes", "11"
        ),
        "servicedDate": "@day",
        **({"net": {"value": 40.25}} if kind == "Claim" else {"adjudication": adjudication}),
    }
    system = "http://hl7.org/fhir/sid/icd-10-cm"
    resource = {
        "resourceType": kind,
        "id": "@id",
        "meta": {"lastUpdated": "@dayT21:00:00Z"},
        "identifier": [{"system": "urn:lake:claims", "value": "@id"}],
        "status": "active",
        "type": _concept(TERMS + "claim-type", "professional"),
        "use": "claim",
        "patient": {"reference": "Patient/@patient"},
        "billablePeriod": {"start": "@day", "end": "@day"},
        "created": "@dayT18:00:00Z",
        "provider": {"reference": "Organization/hill"},
        "diagnosis": [
            {"sequence": n + 1, "diagnosisCodeableConcept": _concept(system, f"@{n}")} for n in range(4)
        ],
        "insurance": [{"focal": True, "coverage": {"reference": "Coverage/@patient"}}],
        "item": [{"sequence": line, **item} for line in (1, 2, 3)],
        "total": {"value": 120.75} if kind == "Claim" else adjudication,
        **({} if kind == "Claim" else {"payment": {"amount": {"value": 40.25, "currency": "USD"}}}),
    }
    template = json.dumps(resource, separators=(",", ":"))
    for name in ("id", "patient", "day", *"0123"):
        template = template.replace(f"@{name}", f"%({name})s")
    for number, patient, day, codes in _visits(count):
        yield (
            template % {"id": number, "patient": patient, "day": day, **dict(zip("0123", codes, strict=True))}
            + "\n"
        )


def _bundle(count: int) -> Iterator[str]:
    yield '{"resourceType":"Bundle","type":"collection","entry":['
    for number, resource in enumerate(_resources("ExplanationOfBenefit", count)):
        yield f'{"," if number else ""}{{"resource":{resource[:-1]}}}'
    yield "]}"


def _blue_button(count: int) -> Iterator[str]:
    """The public sample's ten claims, over and over under new ids."""
    page = json.loads(BLUE_BUTTON.read_text())
    for number in range(count):
        resource = page["entry"][number % len(page["entry"])]["resource"]
        yield json.dumps(resource | {"id": str(number)}, separators=(",", ":")) + "\n"


INPUTS: dict[str, tuple[Callable[[int], Iterator[str]], dict[str, tuple[str, str]]]] = {
    "x12": (_x12, {"pyx12 X12Reader": _PYX12}),
    "hl7": (_hl7, {"python-hl7": _PYTHON_HL7, "hl7lw (fields only)": _HL7LW}),
    "fhir-eobs": (partial(_resources, "ExplanationOfBenefit"), {"orjson": _ORJSON}),
    "fhir-claims": (partial(_resources, "Claim"), {"orjson": _ORJSON}),
    "fhir-bundle": (_bundle, {"json.load": _JSON}),
}
if BLUE_BUTTON.exists():
    INPUTS["fhir-blue-button"] = _blue_button, {"orjson": _ORJSON}


def _measure(python: Path | str, program: tuple[str, str], path: Path, count: int) -> tuple[float, float]:
    """CPU microseconds a record, and peak megabytes."""
    source = _TIMED.format(imports=program[0], work=program[1])
    output = subprocess.run([python, "-c", source, path], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    read, seconds, megabytes = map(float, output.stdout.split())
    if read != count:
        raise AssertionError(f"{read:.0f} records were read of {count}")
    return seconds / count * 1e6, megabytes


def _files(count: int, names: list[str]) -> Iterator[tuple[str, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for name in names or INPUTS:
            with path.open("w", newline="") as file:
                file.writelines(INPUTS[name][0](count))
            yield name, path


def _microseconds(python: Path | str, program: tuple[str, str], path: Path) -> float:
    return _measure(python, program, path, RECORDS)[0]


def run() -> list[Row]:
    peers = peer_python("formats", PEERS)
    rows = []
    for name, path in _files(RECORDS, []):
        parsers = INPUTS[name][1]
        contenders = {peer: partial(_microseconds, peers, parsers[peer], path) for peer in parsers}
        costs = side_by_side({"ours": partial(_microseconds, sys.executable, _OURS, path), **contenders}, 3)
        work = f"{name}, {RECORDS:,} records"
        rows += [Row(work, peer, "µs a record", costs["ours"], costs[peer], goal=1 / 2) for peer in parsers]
    return rows


if __name__ == "__main__":
    size = int(sys.argv[1])
    for input_name, input_path in _files(size, sys.argv[2:]):
        cost, memory = _measure(sys.executable, _OURS, input_path, size)
        megabytes = input_path.stat().st_size / 1e6
        print(f"{input_name}: {megabytes:,.0f} MB, {cost:.0f} µs a record, peak {memory:.0f} MB", flush=True)
