from datetime import timedelta

import pytest

from scheduling.text.references import Quote, Text, with_command
from scheduling.views.ui.formats import duration, md, rough
from scheduling.views.ui.links import with_code


@pytest.mark.parametrize(
    ("seconds", "text"), [(-3, "0s"), (59, "59s"), (150, "2m"), (3600, "1h"), (12_000, "3h 20m"), (1_300_000, "15d")]
)
def test_durations_keep_the_units_that_matter(seconds, text):
    assert duration(timedelta(seconds=seconds)) == text


@pytest.mark.parametrize(
    ("value", "resource", "text"),
    [(999, "cpu", "999m"), (3999, "cpu", "3.9"), (1_200_000, "cpu", "1,200"), (2**31 - 1, "memory", "1.9Gi")],
)
def test_a_rough_amount_never_promises_more_than_there_is(value, resource, text):
    assert rough(value, resource) == text


def test_markdown_from_a_cluster_stays_text():
    assert md("[x](http://e) <b>\n@all") == r"\[x\](http\://e) \<b\> \@all"


def test_only_our_own_command_becomes_code_also_once_stored():
    text = Text.from_spans(*with_command(Text("On `a`, ", Quote("`b`"), ": run "), "echo '<`>'", ".").with_spans())

    assert str(text) == "On `a`, `b`: run `echo '<`>'`."
    assert with_code(text) == "On `a`, `b`: run <code>echo &#x27;&lt;`&gt;&#x27;</code>."
    assert md(text) == r"On \`a\`, \`b\`: run `` echo '<`>' ``."
