import json
import traceback

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ctxkeeper import Config, ConfigError, load_config
from tests.config import reference

SAMPLE = """\
delta_star: 16k
max_prompt_tokens: 64k
store: sqlite:///chats.db
facts:
  currency: Prices in € only.
models:
  llama3.1: {context_window: 8k}
policies:
  state_block: {max_tokens: 1000}
  recap: false
  question_duplication: {scope: message}
  compaction: {summarize: true}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config("c.yaml")

    return load


def test_a_file_a_dict_and_a_config_agree(load):
    config = load(SAMPLE)
    assert config == load_config(yaml.safe_load(SAMPLE)) == load(json.dumps(yaml.safe_load(SAMPLE)))
    assert load_config(config) is config and load_config(config.model_dump()) == config
    assert (config.delta_star, config.for_model("llama3.1:8b").context_window) == (16_000, 8_000)
    assert config.policies.recap is False and config.policies.compaction.summarize
    assert (
        load("")
        == load("# nothing\n")
        == load("---\npolicies:\nfacts:\nstore: null\n")
        == load_config()
        == Config()
    )


@pytest.mark.parametrize(
    "saved",
    [
        *(SAMPLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        ("\ufeff" + SAMPLE).encode("utf-16-be"),
        *(SAMPLE.replace("\n", end) for end in ("\r\n", "\r", "  \n\n", " # why\n")),
        *(
            SAMPLE.replace("16k", size)
            for size in ("16K", "16,000", "16_000", "16 000", "'16000'", "16k tokens")
        ),
        *(
            SAMPLE.replace("delta_star", key)
            for key in ("Delta_Star", "delta-star", "deltaStar", "DELTA STAR")
        ),
        *(SAMPLE.replace("false", word) for word in ("False", "no", "OFF")),
        SAMPLE.replace("scope: message", "Scope: Message"),
        f"---\n{SAMPLE}---\n",
    ],
    ids=lambda _: "",
)
def test_files_as_people_save_them(load, saved):
    assert load(saved) == load(SAMPLE)


@pytest.mark.parametrize(
    "typed", ["no", "007", "1.10", "2027-01-02", "12:30", "0x1F", "1e3", "null", "~", "C#"]
)
def test_a_fact_keeps_the_text_that_was_typed(load, typed):
    assert load(f"facts:\n  {typed}: {typed}\n").facts == {typed: typed}


def test_anchors_merges_and_nested_facts(load):
    config = load(
        "models:\n  a: &small {context_window: 8k, delta_star: 1k}\n  b: {delta_star: 2k, <<: *small}\n"
        "facts:\n  plan: {code: 007, extras: [no]}\n"
    )
    assert (config.models["b"].context_window, config.models["b"].delta_star) == (8_000, 2_000)
    assert json.loads(config.facts["plan"]) == {"code": "007", "extras": ["no"]}


BOMB = "facts:\n  a0: &a0 [x, x]\n" + "".join(f"  a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
LONG_FACT = "facts:\n  rules: " + "Never do that. " * 200 + "\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "\ndelta_stra: 1k",
            r"c.yaml, line 2: delta_stra: .*Allowed: delta_star, .*Did you mean delta_star\?",
        ),
        ("policies:\n  recap:\n    evry: 1k", r"line 3: policies.recap.evry: .*Did you mean every\?"),
        ("retrieval: false", r"Did you mean policies.retrieval\?"),
        ("Policies:\n  Recap:\n    Every: soon", r"line 3: policies.recap.every: 'soon' must be a number"),
        (
            "policies:\n  question_duplication: {scope: promt}",
            r"line 2: .*'message' or 'prompt'. Did you mean prompt",
        ),
        ("policies:\n  recap: 5", r"line 2: policies.recap: '5' must be true, false or"),
        ("policies: [recap]", r"line 1: policies: must hold indented"),
        (
            "models:\n  a.b:\n    context_window: big",
            r"line 3: models.a.b.context_window: 'big' must be a positive",
        ),
        ("report_only: maybe", "true or false"),
        ("delta_star: 16.000", "ambiguous"),
        ("delta_star: -1\nreport_only: 7", r"line 1: delta_star.*\n.*line 2: report_only"),
        ("store: chats.db", r"line 1: store: must be a URL such as sqlite:///chats.db"),
        ("store: ${NO_SUCH_VARIABLE}", r"line 1: store: \$\{NO_SUCH_VARIABLE\} is not set"),
        ("facts:\n  a: x\n  b:", r"line 3: facts.b: is empty"),
        ("facts:\n  - Be kind.", "must give each fact a key"),
        ("facts:\n  order: Order #123", r"line 2: facts.order: would lose its text"),
        ("facts:\n  a: x\n  a: y", r"line 3: 'a' is already set on line 2"),
        ("delta_star: 1k\nDelta-Star: 2k", r"line 2: Delta-Star: is already set, as 'delta_star'"),
        ("facts:\n  a: Note: this", r"line 2: invalid YAML.*put quotes around"),
        ("facts:\n\ta: x", r"line 2: .*spaces, not tabs"),
        ("models:\n  m:\n\xa0\xa0delta_star: 1k", "line 3: a no-break space"),
        ("```yaml\ndelta_star: 1k\n```", "Remove the ```"),
        ("delta_star:16k", "a space after the colon"),
        ("delta_star: 1k\n---\ndelta_star: 2k", "line 3: a second document"),
        ("store: !!python/object/apply:os.getcwd []", "tags are not read"),
        ("\nfacts: {a: café}".encode("cp1252"), "line 2: not UTF-8"),
        (BOMB, "aliases written out"),
        ("facts: &a {b: *a}", "refers to itself"),
        ("facts: " + "[" * 50_000, "nest more than 20"),
        ("#" * 1_000_001, "larger than 1,000,000 bytes"),
        (
            "\ndelta_star: 16k\nmax_prompt_tokens: 8k",
            r"line 2: .*\(16,000\) is above max_prompt_tokens \(8,000\)",
        ),
        (
            "delta_star: 16k\nmodels:\n  m: {max_prompt_tokens: 8k}",
            r"line 3: models.m.max_prompt_tokens: .*16,000",
        ),
        ("models:\n  m: {context_window: 4k, delta_star: 8k}", r"8,000 is above .* context_window of 4,000"),
        (
            "delta_star: 2k\npolicies:\n  recap: {max_tokens: 600}\n  retrieval: {max_tokens: 1500}",
            r"line 4: .*2,100 tokens \(retrieval 1,500 \+ recap 600\).*delta_star \(2,000\)",
        ),
        (LONG_FACT + "delta_star: 1k", r"line 1: facts: .*about \d+ tokens, but they may fill 500"),
        (LONG_FACT + "max_prompt_tokens: 4k", r"auto, at most 1,000"),
        (LONG_FACT + "models: {m: {delta_star: 1k}}", r"\(1,000\) for m"),
        (LONG_FACT + "policies: {state_block: {max_tokens: 100}}", "state_block.max_tokens is 100"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_an_error_names_its_place_and_its_remedy(load, content, message):
    with pytest.raises(ConfigError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"policies": {"retreival": False}}, r"^config: policies.retreival: .*Did you mean retrieval\?$"),
        ({"facts": {"a": object()}}, "facts.a: .*cannot be written as JSON"),
        ("missing.yaml", "Cannot read the config file missing.yaml: No such file"),
        ("delta_star: 1k\n", "must be a file's path"),
        (["delta_star"], "not a list"),
    ],
)
def test_errors_without_a_file(config, message):
    with pytest.raises(ConfigError, match=message):
        load_config(config)


@pytest.mark.parametrize(
    "template", ["store: x{}", "store: [{}]", "stor: {}", "store: {}: x", "{}: 1", "delta_star: {}"]
)
def test_no_error_shows_the_stores_password(load, template):
    for url in ("postgresql://ann:hunter2@db/chats", "postgresql://ann:hunter2" + "0" * 80 + "@db/chats"):
        with pytest.raises(ConfigError) as error:
            load(template.format(url))
        assert "hunter2" not in "".join(traceback.format_exception(error.value))


def test_the_store_comes_from_the_environment_and_is_not_shown(load, monkeypatch):
    monkeypatch.setenv("CHATS", "postgresql://ann:hunter2@db/chats")
    config = load("store: ${CHATS}")
    assert config.store.endswith("hunter2@db/chats") and "hunter2" not in f"{config} {config!r}"
    for mistake in (
        lambda: load_config(config.store),
        lambda: Config(store=config.store, delta_star=9, max_prompt_tokens=8),
    ):
        with pytest.raises(ValueError) as error:
            mistake()
        assert "hunter2" not in str(error.value)


KEYS = st.sampled_from(
    ["policies", "models", "facts", "store", "recap", "compaction", "keep_tools", "max_tokens", 1]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_dict_loads_or_gets_a_config_error(settings):
    try:
        assert isinstance(load_config(settings), Config)
    except ConfigError as error:
        assert str(error).startswith("config: ")


def test_the_schema_and_the_reference_are_current():
    remedy = "Run: python -m tests.config.reference"
    assert reference.SCHEMA.read_text(encoding="utf-8") == reference.schema(), remedy
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), remedy


def test_the_schema_takes_the_examples_and_flags_a_misspelling():
    validator = jsonschema.Draft202012Validator(json.loads(reference.schema()))
    examples = [file.read_text(encoding="utf-8") for file in reference.ROOT.glob("examples/*.yaml")]
    for text in [SAMPLE, "policies: {recap: true}\nfacts: {seats: 5}", *examples]:
        validator.validate(yaml.safe_load(text))
    assert not validator.is_valid({"policies": {"recap": {"evry": "1k"}}})
