import pytest

from agentreach.core.identifiers import split_identifier


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("getHTTPStatus_v2", "get HTTP Status v2"),
        ("listURLs", "list URLs"),
        ("IPv4-address", "IPv 4 address"),
        ("SSHRm", "SSH Rm"),
        ("k8s.sha256sum", "k8s sha 256 sum"),
        ("订单id", "订单 id"),
        ("größe_kg", "größe kg"),
    ],
)
def test_a_name_is_split_into_its_words(name, words):
    assert split_identifier(name) == words.split()


def test_digits_can_be_set_apart():
    assert split_identifier("p95Ms", digits_apart=True) == ["p", "95", "Ms"]
