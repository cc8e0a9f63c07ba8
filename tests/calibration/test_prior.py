import json

import httpx2
import openai
import pytest

from ctxkeeper.calibration import Calibration, CalibrationError
from ctxkeeper.calibration.prior import Prior, from_config, read_config
from ctxkeeper.errors import ConfigError

LONGEST, ORIGINAL = "max_position_embeddings", "original_max_position_embeddings"
YARN = {"type": "yarn", "factor": 4.0, ORIGINAL: 32768}


@pytest.mark.parametrize(
    ("config", "prior", "delta_star"),
    [
        ({LONGEST: 8192, "rope_scaling": None}, Prior(8192, 8192), 2048),
        ({LONGEST: 32768, "rope_scaling": YARN}, Prior(131072, 32768, "YaRN"), 8192),
        ({"text_config": {LONGEST: 131072, "rope_parameters": YARN}}, Prior(131072, 32768, "YaRN"), 8192),
        (
            {LONGEST: 131072, ORIGINAL: 4096, "rope_scaling": {"rope_type": "longrope"}},
            Prior(131072, 4096, "LongRoPE"),
            1024,
        ),
        (
            {LONGEST: 16384, "rope_scaling": {"type": "linear", "factor": 4}},
            Prior(16384, 4096, "position interpolation"),
            1024,
        ),
        ({LONGEST: 32768, "sliding_window": 4096}, Prior(32768, 32768, sliding_window=4096), 4096),
        ({LONGEST: 32768, "sliding_window": 4096, "use_sliding_window": False}, Prior(32768, 32768), 8192),
        ({"max_seq_len": 2048, "attn_config": {"alibi": True}}, Prior(2048, 2048, alibi=True), 256),
        ({LONGEST: "many", "rope_scaling": 3}, Prior(), None),
    ],
)
def test_what_a_config_declares(config, prior, delta_star):
    assert from_config(config) == prior
    assert prior.delta_star == delta_star


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_a_file_or_its_folder(tmp_path, encoding):
    (tmp_path / "config.json").write_text(json.dumps({LONGEST: 4096}), encoding=encoding)
    assert read_config(tmp_path) == read_config(tmp_path / "config.json") == Prior(4096, 4096)


@pytest.mark.parametrize("content", ["", "{", "[]", '{"vocab_size": 5}', None])
def test_a_file_that_is_no_config_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "wrong.json").write_text(content)
    with pytest.raises(ConfigError, match=r"wrong\.json"):
        read_config(tmp_path / "wrong.json")


def client_for(handle):
    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    return openai.OpenAI(base_url="http://server.test/v1", api_key="none", http_client=http)


OLLAMA = {
    "qwen2.context_length": 131072,
    "qwen2.rope.scaling.type": "yarn",
    "qwen2.rope.scaling.original_context_length": 32768,
}


@pytest.mark.parametrize(
    ("pages", "prior"),
    [
        (
            {"/v1/models": {"data": [{"id": "x", "meta": {"n_ctx": 4096, "n_ctx_train": 8192}}]}},
            Prior(4096, 8192),
        ),
        ({"/v1/models": {"data": [{"id": "other"}, {"id": "mine", "max_model_len": 4096}]}}, Prior(4096)),
        (
            {
                "/api/show": {"model_info": OLLAMA},
                "/api/ps": {"models": [{"name": "mine:latest", "context_length": 4096}]},
            },
            Prior(4096, 32768, "YaRN"),
        ),
    ],
    ids=["llama.cpp", "vLLM", "Ollama"],
)
def test_what_a_server_declares_bounds_the_context(tmp_path, pages, prior):
    def handle(request):
        return httpx2.Response(200 if request.url.path in pages else 404, json=pages.get(request.url.path))

    calibration = Calibration(client_for(handle), "mine", tmp_path)
    assert calibration.prior == prior
    assert 3000 < calibration.context < 4096
    with pytest.raises(ConfigError, match="window is 4,096"):
        Calibration(client_for(handle), "mine", tmp_path, context="8k")


def test_a_server_that_is_down_is_reported_before_anything_is_asked(tmp_path):
    def handle(request):
        raise httpx2.ConnectError("refused")

    with pytest.raises(CalibrationError, match=r"Cannot reach server\.test"):
        Calibration(client_for(handle), "mine", tmp_path)
