import pytest

from agentreach.text.html import readable


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ('<p title="a > b">Kettle</p>', "Kettle"),
        ("<h2>Fish &amp;\n  chips</h2>", "# Fish & chips"),
        (
            '<a class="x" href="https://example.com/?a=1&amp;b=2">the <b>shop</b></a>',
            "[the shop](https://example.com/?a=1&b=2)",
        ),
        ("<tr><td>a</td> <td>b</td></tr>", "a | b |"),
        ("<pre>a\n  b</pre>", "a\n  b"),
        ("<script>if (a < b) x = '<p>'</script><svg><text>no</text></svg><!-- no -->yes", "yes"),
        ("<svg/><![endif]><![odd[ ]]>yes", "yes"),
        ("<p>1 < 2, says AT&T", "1 < 2, says AT&T"),
        ("<p>cut <a href='", "cut"),
        pytest.param(f"<p>a&#{'9' * 5000};b", "a\ufffd b", id="a vast character reference"),
    ],
)
def test_a_page_is_read_as_a_browser_shows_it(page, text):
    assert readable(page).strip() == text


def test_plain_text_keeps_the_words_of_neighbouring_elements_apart():
    assert readable("<h1>502</h1><b>Bad</b><i>gateway</i>", markdown=False).split() == ["502", "Bad", "gateway"]
