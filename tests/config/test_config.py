import json

import jsonschema_rs
import pytest

from agentreach import ConfigError, Reach
from agentreach.config import yaml
from agentreach.registry.plugins import config_schema
from tests.support.docs import ROOT


@pytest.fixture
def load(tmp_path):
    def load(text):
        file = tmp_path / "reach.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Reach.from_file(file)

    return load


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("tool:\n  a: {}\n", 1, "Did you mean 'tools'"),
        ("tools:\n  a:\n    mock: {}\n    timout: 3\n", 4, "Did you mean 'timeout'"),
        ("tools:\n  a:\n    mock:\n      dta: 1\n", 4, "Did you mean 'data'"),
        ("tools:\n  a:\n    mock: {}\n    effect: reed\n", 4, "'read', 'write' or 'destructive'"),
        ("tools:\n  a:\n    description: x\n", 2, "exactly one adapter key"),
        ("tools:\n  a:\n    mock: {}\n    http: {}\n", 2, "found mock and http"),
        ("tools:\n  a:\n    mock: {}\n    data: 1\n", 4, "'data' belongs under `mock`"),
        ("tools:\n  a:\n    python: x.py\n", 3, "belongs under `sources`"),
        (
            "tools:\n  a:\n    mock: {}\n    input:\n      properties:\n        n: {type: int}\n",
            6,
            "not a valid JSON Schema",
        ),
        ("tools:\n  a:\n    mock: {}\n    cache: 5\n", 4, "only a read can be cached"),
        ("tools:\n  a: {mock: {}}\n  a: {mock: {}}\n", 3, "already given on line 2"),
        ("tools:\n\ta: 1\n", 2, "not valid YAML"),
        ("agents:\n  a:\n    key: ${REACH_TEST_UNSET}\n", 3, "REACH_TEST_UNSET is not set"),
        ("credentials:\n  a: {bearer: ${TOKEN}}\n", 2, "quotes"),
        ("agents:\n  a:\n    key: ${file:nowhere}\n", 3, "cannot read nowhere"),
        ("agents:\n  a: {key: k}\n  b:\n    host_key: k\n", 4, "same key as agents.a.key"),
        ("agents:\n  a:\n    grants:\n      - tools: [x]\n      - tools: [y]\n        rate: 5/week\n", 6, "20/minute"),
        (
            "agents:\n  a:\n    grants:\n      - tools: [x]\n        where:\n          n: {mx: 3}\n",
            6,
            "Did you mean 'max'",
        ),
        (
            "agents:\n  a:\n    grants:\n      - tools: [x]\n        where:\n          n: {max: }\n",
            6,
            "at least one of",
        ),
        ("agents:\n  a:\n    roles: [clerk]\n", 3, "no role is named 'clerk'"),
        ("agents:\n  a:\n    key: ${KEY\n", 3, "is not closed"),
        ("store: memory\noperator_key: $OPERATOR_KEY\n", 2, "names a variable"),
        ("agents:\n  a:\n    key: !env KEY\n", 3, "the tag !env is unknown"),
        ("tools:\n  a:\n    description: {{ name }}\n", 3, "a key must be text"),
        ("tools:\n  a:\n    priority: 1e999999999\n", 3, "too large"),
        ("tools:\n  a:\n    <<: 1\n", 3, "alias of a mapping"),
        ("tools: {}\n---\nagents: {}\n", 2, "second document"),
        ("store: ${file:~no-such-user/a}\n", 1, "cannot read"),
        ("routing:\n  rules:\n    - {tool: a, pattern: 'a{99999999999}'}\n", 3, "not a regular expression"),
        ("llm:\n  model: m\n  base_url: http://a%00b/v1\n", 3, "valid host"),
        ("- a\n", 1, "expected sections"),
        ("tools: &a\n  x: *a\n", 2, "holds itself"),
    ],
)
def test_a_mistake_names_its_line_and_cause(load, text, line, message):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert f"reach.yaml:{line}: " in str(raised.value)
    assert message in str(raised.value)


async def test_variables_are_text_and_paths_start_at_the_file(load, tmp_path, monkeypatch):
    monkeypatch.setenv("GREETING", "a: [b")
    (tmp_path / "name.txt").write_bytes("\ufeff世界\r\n".encode())
    data = '["${GREETING}", "${file:name.txt}", "${UNSET_NAME:-none}", "$${kept}", NO, 0123, 2027-01-02]'
    async with load(f"tools:\n  t:\n    mock:\n      data: {data}\nagents:\n") as reach:
        outcome = await (await reach.session()).call("t")
    assert outcome.data == ["a: [b", "世界", "none", "${kept}", "NO", "0123", "2027-01-02"]
    assert (tmp_path / ".reach" / "reach.db").exists()


def test_a_mappings_own_keys_win_over_merged_ones_and_the_first_merged_over_the_rest():
    text = b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: !!str 3, <<: [*a, *b]}\nd: {'<<': *a}\n---\n"
    document, lines = yaml.parse(text, "merged")
    assert (document["c"], document["d"]) == ({"x": "3", "y": 1, "z": 2}, {"<<": {"x": 1, "y": 1}})
    assert lines["c", "x"] == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    async with load("tools:\r\n  t:\r\n    description: 查询库存  \r\n    mock: {}\r\n".encode(encoding)) as reach:
        assert (await reach.tools())[0].description == "查询库存"


def test_a_file_in_a_legacy_encoding_is_refused_with_the_fix(load):
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load("tools: {t: {description: 查询库存, mock: {}}}".encode("gbk"))


def test_the_published_schema_is_current_and_tells_good_from_bad():
    published = json.loads((ROOT / "reach.schema.json").read_text("utf-8"))
    assert published == config_schema(), "run: reach schema > reach.schema.json"
    validator = jsonschema_rs.validator_for(published)
    validator.validate(yaml.parse((ROOT / "src/agentreach/cli/demo/reach.yaml").read_bytes(), "demo")[0])
    validator.validate({"tools": {"a": {"mock": {}, "retry": 2}}, "sources": {"b": {"python": "tools.py"}}})
    assert not validator.is_valid({"tools": {"a": {"mock": {"dta": 1}}}})
    assert not validator.is_valid({"tools": {"a": {"description": "no adapter"}}})


@pytest.mark.parametrize("store", ["Memory", "MEMORY ", ":memory:", "sqlite:///:memory:"])
async def test_any_spelling_of_memory_makes_no_file(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Reach(store=store, routing={"model": "none"}):
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("store", ["sqlite", "PostgreSQL", "none"])
def test_a_kind_of_store_is_not_taken_for_a_files_name(store):
    with pytest.raises(ConfigError, match=f"write ./{store}"):
        Reach(store=store)
