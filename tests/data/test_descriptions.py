import pytest

from hf_sslre.data.descriptions import Relation, fill_description, load_schema
from hf_sslre.errors import SSLREError


def test_shipped_descriptions():
    nyt, semeval = load_schema("nyt10m"), load_schema("semeval")
    assert len(set(nyt.values())) == 24
    assert nyt["/people/deceased_person/place_of_death"] == nyt["/people/deceasedperson/place_of_death"]
    assert len(semeval) == 18
    for label, ((sentence,), *_) in semeval.items():
        if label.endswith("(e1,e2)"):
            (reverse,) = semeval[label.replace("(e1,e2)", "(e2,e1)")].descriptions
            assert fill_description(sentence, "a", "b") == fill_description(reverse, "b", "a")


def test_a_file_from_windows(save):
    assert load_schema(save('\ufeff{"met": "{head} met {tail}."}\r\n')) == {"met": Relation(("{head} met {tail}.",))}


def test_braces_stay_text():
    assert fill_description("{head} {0.x} {tail}", "{tail}", r"\1") == r"{tail} {0.x} \1"


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ('{"met": "{head} met."}', "field 'met'"),
        ('{"met": 1}', "field 'met'"),
        ('{"met": "{head} a {tail}", "met": "{head} b {tail}"}', "two values"),
        ('{"met": []}', "field 'met'"),
        ('{"met": {"description": "{head} met {tail}", "heads": []}}', "'heads' is none of"),
        ('{"met": {"description": "{head} met {tail}", "symmetric": "no"}}', "expected true or false"),
        ("[]", "expected a JSON object"),
        ("{", "not valid JSON"),
    ],
)
def test_faults(save, content, fault):
    with pytest.raises(SSLREError, match=f"input: .*{fault}"):
        load_schema(save(content))
