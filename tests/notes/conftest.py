import pytest

from core.notes.segmenter import Segmenter
from streams.starter import starter_model


@pytest.fixture(scope="session")
def starter():
    return starter_model()


@pytest.fixture(scope="session")
def segmenter(starter):
    return Segmenter(starter)


@pytest.fixture
def examples_file(tmp_path):
    """TopicSeg's line format, with labels of a user's own."""
    foods = ["rice", "soup", "bread", "fruit", "milk", "fish", "beans", "eggs"]
    places = ["corridor", "garden", "ward", "bathroom", "lounge", "stairs", "chair", "door"]
    lines = [f"D Ate all of the {food} at {meal}." for food in foods for meal in ("lunch", "dinner")]
    lines += [f"M Walked to the {place} with a {aid}." for place in places for aid in ("frame", "stick")]
    file = tmp_path / "examples.txt"
    file.write_text("\n".join(lines) + "\n")
    return file
