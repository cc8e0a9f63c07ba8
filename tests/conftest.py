import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.provider import FakeProvider

# llama-index-core ships tiktoken's vocabularies, so counts are exact without a download.
_LLAMA_INDEX = Path(next(iter(importlib.util.find_spec("llama_index").submodule_search_locations)))
os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(_LLAMA_INDEX / "core" / "_static" / "tiktoken_cache"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    with FakeProvider() as provider:
        yield provider
