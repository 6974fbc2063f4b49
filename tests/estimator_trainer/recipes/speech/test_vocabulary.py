import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_trainer import UserError
from estimator_trainer.recipes.speech.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("content", "tokens"),
    [
        (" \na\nb\n'\n", [" ", "a", "b", "'"]),
        ("\ufeff# Tokens\r\nS\r\n/S\r\n  \r\nnǐ \r\nhǎo\r\nnǐ", ["nǐ", "hǎo"]),
        ("[SPACE]\nR\nS\n", [" ", "R", "S"]),
        ("## Pieces\nsing\n##ing\n#\n", ["sing", "##ing", "#"]),
        ("a\n\u200c\nb\u200dc\n", ["a", "\u200c", "b\u200dc"]),
    ],
)
def test_both_systems_files_are_read(tmp_path, content, tokens):
    (tmp_path / "v").write_bytes(content.encode())
    assert Vocabulary.read(tmp_path / "v").tokens == tokens


@pytest.mark.parametrize("content", [b"", b"# only a comment", b"a 1\nb 2", b"caf\xe9"])
def test_a_file_that_is_no_vocabulary_is_refused(tmp_path, content):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(UserError, match="token"):
        Vocabulary.read(tmp_path / "v")


@given(st.text("abcAB é'", min_size=1))
def test_the_transcripts_own_vocabulary_spells_them_in_lower_case(text):
    vocabulary = Vocabulary.of_transcripts([text, "a"])
    assert "".join(vocabulary.tokens[n] for n in vocabulary.encode(text)) == text.lower()


def test_the_longest_token_wins_and_an_unknown_one_is_named():
    vocabulary = Vocabulary(["ONE", "ON", "TWO", "E"])
    assert (vocabulary.encode("two one"), vocabulary.separator) == ([2, 0], " ")
    with pytest.raises(UserError, match="'X' is not in"):
        vocabulary.encode("x")


def test_a_word_piece_goes_on_with_the_word_before_it():
    vocabulary = Vocabulary(["ing", "##ing", "sing", "##s"])
    assert vocabulary.encode("singing ing sings") == [2, 1, 0, 2, 3]


def test_chinese_becomes_pinyin_unless_the_tokens_are_characters():
    pytest.importorskip("pypinyin", reason="needs the extra pinyin")
    syllables = Vocabulary.of_transcripts(["你好!"], only_chinese=True)
    assert (syllables.tokens, syllables.encode("你好 ok")) == (["hǎo", "nǐ"], [1, 0])
    assert Vocabulary(["好", "你"], only_chinese=True).encode("你 好!") == [1, 0]


def test_a_vocabulary_of_letters_needs_the_space_but_no_curly_apostrophe():
    vocabulary = Vocabulary(["a", "'"])
    assert vocabulary.encode("A\u2019") == [0, 1]
    with pytest.raises(UserError, match="SPACE"):
        vocabulary.encode("a a")
