"""The part of the notes benchmark that runs beside the peers. Prints its rows as JSON."""

import json
import os
import sys
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks.measure import ROOT, Row, cpu_seconds, side_by_side
from benchmarks.notes import DATA
from benchmarks.notes_peers import Crf, Peer, Sectionizer
from core import topics
from core.events import Note
from core.notes.evaluation import mark, score
from core.notes.labelled import LabelledNote
from core.notes.layouts import flatten
from core.notes.segmenter import Reading, Segmenter
from core.notes.training import fit
from streams.agent import Backend
from streams.labelled_notes import read_labelled
from streams.models import ModelFolder
from streams.sending import Sender
from streams.settings import load_settings
from streams.steps import plan_agents
from streams.worker import Worker

# Training is not what is timed, so the models are kept. Delete the folder to train them again.
MODELS = ROOT / ".local" / "benchmarks" / "notes"
UNIT = "CPU microseconds a note"
STREAMED_COPIES = 6
Splitter = Segmenter | Peer


def alone(splitter: Splitter, texts: Sequence[str]) -> float:
    return cpu_seconds(lambda: [splitter.segments(text) for text in texts]) / len(texts) * 1e6


class Stopwatch:
    """Wraps the agent's model, to start the clock at the first note and stop the worker at the last."""

    def __init__(self, splitter: Splitter, notes: int, worker: Worker) -> None:
        self._splitter, self._left, self._worker = splitter, notes, worker
        self.started = 0.0

    def read(self, text: str) -> Reading:
        self.started = self.started or time.process_time()
        self._left -= 1
        if not self._left:
            self._worker.stop()
        return self._splitter.read(text)


def streamed(splitter: Splitter, texts: Sequence[str], models: Path) -> float:
    """The worker's CPU time, from the first note that it splits until it has committed the last."""
    settings = load_settings(topic_prefix=f"bench-{uuid.uuid4().hex[:8]}.", partitions=1)
    plan = plan_agents(models, ["notes"])
    worker = Worker(settings, plan, Backend())
    agent = worker.agents[topics.NOTES]
    notes = [Note(note_id=f"n{at}", patient_id=f"p{at // 3}", text=text) for at, text in enumerate(texts)]
    try:
        with Sender(settings) as sender:
            sender.send_pairs(
                topics.NOTES, [(n.note_id.encode(), n.model_dump_json().encode()) for n in notes]
            )
        stopwatch = Stopwatch(splitter, len(notes), worker)
        agent.steps(plan.first_models[topics.NOTES]).segmenter = stopwatch
        worker.serve()
        return (time.process_time() - stopwatch.started) / len(notes) * 1e6
    finally:
        ours = [name for name in agent.cluster.metadata().topics if name.startswith(settings.topic_prefix)]
        for deletion in agent.cluster.admin.delete_topics(ours).values():
            deletion.result()
        agent.store.redis.delete(agent.store.key(topics.NOTES, 0))


def accuracy(splitter: Splitter, notes: Sequence[LabelledNote]) -> float:
    visits = [mark(note, splitter.segments(note.text)) for note in notes if note.kind == "visit"]
    return score(visits, "topic")["accuracy"]


def contest() -> list[Row]:
    train, test = (read_labelled([DATA / f"{part}.jsonl.gz"]) for part in ("train", "test"))
    folder = ModelFolder(MODELS)
    if not folder.latest("notes"):
        folder.save(fit(train))
    ours, sectionizer = (
        Segmenter(folder.load_latest("notes")),
        Sectionizer([note for note in train if note.kind == "visit"]),
    )
    forms = {"as written": (train, test), "flat": (list(map(flatten, train)), list(map(flatten, test)))}
    rows = []
    for form, (lessons, notes) in forms.items():
        crf = Crf(lessons, MODELS / f"{form}.crfsuite")
        splitters = {"ours": ours, "medspacy": sectionizer, "python-crfsuite": crf}
        right = {name: accuracy(splitter, notes) for name, splitter in splitters.items()}
        texts = [note.text for note in notes]
        races = {f"Text to segments, {form}": (partial(alone, texts=texts), {"medspacy": 10}, 5)}
        if form == "as written" and "CHARTSTREAM_BROKERS" in os.environ:
            through = partial(streamed, texts=texts * STREAMED_COPIES, models=MODELS)
            races["Notes through Kafka and Redis"] = (through, {}, 3)
        elif form == "as written":
            print("Set CHARTSTREAM_BROKERS and CHARTSTREAM_REDIS_URL for the stream's rows", file=sys.stderr)
        for work, (cost, goals, repeats) in races.items():
            costs = side_by_side({name: partial(cost, s) for name, s in splitters.items()}, repeats)
            for peer in ("medspacy", "python-crfsuite"):
                note = f"topic accuracy {right['ours']:.3f} beside {right[peer]:.3f}"
                rows.append(Row(work, peer, UNIT, costs["ours"], costs[peer], goals.get(peer, 2), note))
    return rows


if __name__ == "__main__":
    print(json.dumps([asdict(row) for row in contest()]))
