"""Text ops against Python's own methods and Hugging Face's tokenizers."""

import ctypes
import re
import unicodedata

import numpy as np
import pytest
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

import flatbatch as fb
from support.loading import load
from support.text import CAPTIONS, trained

TEXT = fb.field("text")
KINDS = ["clip", "bytes", "wordpiece", "unigram", "unsplit", "triples"]


def run(texts, columns):
    return load(fb.from_columns({"text": texts}), columns)


def test_replace_takes_the_longest_key_in_one_pass():
    rng = np.random.default_rng(0)

    def word(least, most):
        return "".join(rng.choice(list("abé東"), rng.integers(least, most)))

    for size in (1, 5, 40):
        mapping = {word(1, 5): word(0, 4) for _ in range(size)}
        texts = [word(0, 30) for _ in range(100)]
        pattern = re.compile("|".join(sorted(mapping, key=len, reverse=True)))
        wanted = [pattern.sub(lambda found, to=mapping: to[found[0]], text) for text in texts]
        assert list(run(texts, TEXT.replace(mapping))) == wanted
    assert list(run(CAPTIONS, TEXT.replace({}))) == CAPTIONS


def test_lower_is_pythons():
    known = (chr(code) for code in range(0x1F000))
    letters = "".join(each for each in known if unicodedata.category(each) not in ("Cn", "Cs"))
    texts = [*CAPTIONS, "ΟΔΥΣΣΕΥΣ Σ ΩΣ. ΩΣ'Ω", "İSTANBUL ẞ", letters]
    assert list(run(texts, TEXT.lower())) == [text.lower() for text in texts]


def test_encode_utf8_gives_the_bytes():
    rows = run(CAPTIONS, TEXT.encode_utf8())
    assert rows.values.dtype == np.uint8
    assert [row.tobytes() for row in rows] == [text.encode() for text in CAPTIONS]


def test_bytes_count_as_text_if_they_are_utf8():
    assert list(run(["É".encode()], TEXT.lower())) == ["é"]
    with pytest.raises(fb.DataError, match=r"record 0.*not UTF-8"):
        run([b"caf\xe9"], TEXT.lower())


def test_lookup_takes_a_list_or_a_dict():
    words = ["dog", "cat", "", "dog"]
    by_place = run(words, TEXT.lookup(np.array(["cat", "", "dog"])))
    np.testing.assert_array_equal(by_place, np.int64([2, 0, 1, 2]), strict=True)
    assert run(words, TEXT.lookup({"cat": -1, "dog": 7, "": 7})).tolist() == [7, -1, 7, 7]
    with pytest.raises(fb.DataError, match='record 1: "cat" is not in the vocabulary'):
        run(words, TEXT.lookup(["dog", ""]))


def test_lookup_renumbers_whole_numbers():
    ids = np.int32([[90, 1], [3, 3]])
    assert run(ids, TEXT.lookup([1, 3, 90])).tolist() == [[2, 0], [1, 1]]
    assert run(ids, TEXT.lookup(dict.fromkeys(ids.flat, 5))).tolist() == [[5, 5], [5, 5]]
    with pytest.raises(fb.DataError, match="90 is not in the vocabulary"):
        run(ids, TEXT.lookup([1, 3]))


def tokenized(*arguments, **options):
    tokens = TEXT.tokenize(*arguments, **options)
    return {key: tokens[key] for key in ("input_ids", "attention_mask")}


def as_lists(batch):
    return {key: [row.tolist() for row in rows] for key, rows in batch.items()}


@pytest.mark.parametrize("padding", ["max_length", "longest", True, False])
@pytest.mark.parametrize("sides", [("right", "right"), ("left", "right"), ("right", "left")])
@pytest.mark.parametrize("kind", KINDS)
def test_tokens_equal_hugging_faces(kind, sides, padding):
    fast = PreTrainedTokenizerFast(tokenizer_object=trained(kind), pad_token="<|endoftext|>")
    fast.padding_side, fast.truncation_side = sides
    for texts in (CAPTIONS, CAPTIONS[:2]):
        got = run(texts, tokenized(fast, 40, padding))
        wanted = fast(texts, max_length=40, truncation=True, padding=padding)
        assert as_lists(got) == {key: wanted[key] for key in got}
        for column in got.values():
            assert column.dtype == np.int64 if padding else isinstance(column, fb.Ragged)


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", [*KINDS, "bare"])
def test_pairs_and_special_tokens_equal_hugging_faces(kind, side, special):
    tokenizer = trained(kind)
    if kind == "bare":
        tokenizer.post_processor = None
    fast = PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
    fast.padding_side = fast.truncation_side = side
    first = [*(text for text in CAPTIONS for _ in CAPTIONS), "Zürich's cats, " * 400]
    second = [*CAPTIONS * len(CAPTIONS), CAPTIONS[5]]
    data = fb.from_columns({"text": first, "second": second})
    for length, pair in [(24, "second"), (25, "second"), (25, None)]:
        tokens = TEXT.tokenize(fast, length, pair=pair, add_special_tokens=special)
        wanted = fast(
            first,
            pair and second,
            add_special_tokens=special,
            max_length=length,
            truncation=True,
            padding="max_length",
            return_token_type_ids=True,
        )
        for key, got in load(data, {key: tokens[key] for key in wanted}).items():
            np.testing.assert_array_equal(got, wanted[key], f"{key}, {length}, {pair}")


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_to_a_multiple_extends_the_tokenizers(side):
    fast = PreTrainedTokenizerFast(tokenizer_object=trained("wordpiece"), pad_token="</s>")
    fast.padding_side = side
    columns = tokenized(fast, None, "longest")
    got = run(CAPTIONS[:3], {key: part.pad_to(multiple_of=32) for key, part in columns.items()})
    wanted = fast(CAPTIONS[:3], padding=True, pad_to_multiple_of=32)
    assert as_lists(got) == {key: wanted[key] for key in got}


def long_texts():
    """Texts in which a cut at the wrong place would change the tokens far from it."""
    rng = np.random.default_rng(0)
    words = " ".join(CAPTIONS).split(" ")
    prose = " ".join(rng.choice(words, 2500))
    runs = ["100", "1,0,", "the", "at ", " ", "東京", "</s>", "\n"]
    texts = [prose, prose.replace(" ", ""), " " * 9000 + "the cat" + " " * 9000]
    for run in runs:
        long = run * (9001 // len(run))
        texts += [long, f"a, {long}0 the cat", f"the cat {long}{prose[:50]}"]
    return texts


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_long_text_is_truncated_as_if_all_of_it_were_tokenised(kind, side):
    tokenizer, texts = trained(kind), long_texts()
    tokenizer.enable_truncation(50, direction=side)
    got = run(texts, TEXT.tokenize(tokenizer, 50, False)["input_ids"])
    assert [row.tolist() for row in got] == [each.ids for each in tokenizer.encode_batch(texts)]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_long_text_takes_memory_only_for_what_is_kept(kind, side):
    tokenizer, start = trained(kind), CAPTIONS[0] + " " + CAPTIONS[5] * 5
    tokenizer.enable_truncation(128, direction=side)
    data = fb.from_columns({"text": [start * 1500]})
    [got] = load(data, TEXT.tokenize(tokenizer, 128)["input_ids"], memory_limit="16MiB")
    assert got.tolist() == tokenizer.encode(start * 20).ids


def test_a_saved_tokenizer_keeps_its_settings(tmp_path):
    settings = {"pad_token": "</s>", "padding_side": "left", "truncation_side": "left"}
    fast = PreTrainedTokenizerFast(tokenizer_object=trained("clip"), **settings)
    fast.save_pretrained(tmp_path)
    wanted = fast(CAPTIONS, max_length=30, truncation=True, padding="max_length")
    for path in (tmp_path, str(tmp_path / "tokenizer.json")):
        got = as_lists(run(CAPTIONS, tokenized(path, 30)))
        assert got == {key: wanted[key] for key in got}


def test_a_bare_tokenizer_pads_as_it_was_set_up_and_survives_json(tmp_path):
    tokenizer = trained("wordpiece")
    tokenizer.enable_padding(direction="left", pad_id=3, length=12)
    tokenizer.enable_truncation(12)
    wanted = [encoding.ids for encoding in tokenizer.encode_batch(CAPTIONS)]
    assert run(CAPTIONS, tokenized(tokenizer, 12))["input_ids"].tolist() == wanted
    assert run([""], tokenized(tokenizer, 4, pad_id=-100))["input_ids"].tolist() == [
        [-100, -100, 2, 3]
    ]

    (tmp_path / "cats").mkdir()
    (tmp_path / "cats/A Cat.jpg").write_bytes(b"x")
    ids = fb.field("path").tokenize(tokenizer, 12)["input_ids"]
    assert len(repr(ids)) < 300
    spec = fb.Loader(fb.open(tmp_path), {"ids": ids}).to_json()
    [batch] = fb.Loader.from_json(spec)
    assert batch["ids"].tolist() == [tokenizer.encode("cats/A Cat.jpg").ids]


@pytest.mark.parametrize("kind", ["bytes", "unigram"])
def test_new_words_do_not_fill_a_cache(kind):
    def in_use():
        heap = ctypes.CDLL(None).mallinfo2
        heap.restype = HeapCounts
        return heap().uordblks + heap().hblkhd

    letters = np.random.default_rng(0).choice(list("acdeghot"), (2048, 8, 20))
    texts = [" ".join(map("".join, words)) for words in letters]
    data = fb.from_columns({"text": texts})
    with fb.Loader(data, tokenized(trained(kind), 77), 32, threads=2, tensors="numpy") as loader:
        sizes = [in_use() for _ in loader]
    assert sizes[-1] - sizes[2] < 1 << 20


class HeapCounts(ctypes.Structure):
    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple(zip(NAMES.split(), [ctypes.c_size_t] * 10, strict=True))


def test_no_max_length_keeps_every_token():
    tokenizer = trained("bytes")
    wanted = [tokenizer.encode(text).ids for text in CAPTIONS]
    tokenizer.enable_truncation(5)
    assert as_lists(run(CAPTIONS, tokenized(tokenizer, None, False)))["input_ids"] == wanted


PADLESS = Tokenizer(models.WordLevel({"a": 0}, unk_token="?"))


def test_a_word_that_the_tokenizer_cannot_take_is_a_bad_record():
    with pytest.raises(fb.DataError, match="record 1: the tokenizer failed"):
        run(["a", "b"], tokenized(PADLESS, 2, pad_id=0))


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (TEXT.replace({"": "a"}), "empty key"),
        (TEXT.lookup(["a", "b", "a"]), '"a" twice'),
        (TEXT.lookup({"a": 0.5}), "whole numbers"),
        (fb.field("_index").lookup(["a"]), "not of whole numbers"),
        (fb.field("_index").lower(), "takes text"),
        (TEXT.tokenize("bert-base-uncased", 9), "bert-base-uncased cannot be read"),
        (TEXT.tokenize(__file__, 9), "not a Hugging Face tokenizer.json"),
        (TEXT.tokenize(PADLESS, 9), "Pass pad_id"),
        (TEXT.tokenize(PADLESS, None, pad_id=0), "no max_length"),
        (TEXT.tokenize(PADLESS, 9, "long"), "longest"),
        (TEXT.tokenize(trained("clip"), 1), "2 special tokens"),
        (TEXT.tokenize(Tokenizer(models.BPE(dropout=0.1)), 9), "dropout"),
    ],
)
def test_wrong_arguments_are_refused_at_once(expr, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.from_columns({"text": ["a"]}), expr)


def test_lookup_with_a_separator_gives_a_number_for_each_piece(tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n0,A1|A12\n1, B | A1 |\n2,\n3,B\n")
    data, names = fb.open(tmp_path / "t.csv"), ["A1", "A12", "B"]
    ids = TEXT.lookup(names, separator="|")
    assert [row.tolist() for row in load(data, ids.fill_missing([]))] == [[0, 1], [2, 0], [], [2]]
    hot = load(data, ids.multi_hot(3).fill_missing(0))
    assert hot.tolist() == [[1, 1, 0], [1, 0, 1], [0, 0, 0], [0, 0, 1]]
    assert run(["A1|C"], TEXT.lookup(names, -1, separator="|"))[0].tolist() == [0, -1]
    with pytest.raises(fb.DataError, match='"C" is not in the vocabulary'):
        run(["A1|C"], ids)
    with pytest.raises(fb.DataError, match=r'pass separator="\|"'):
        run(["A1|B"], TEXT.lookup(names))


def test_a_list_that_is_tokenised_as_one_text_is_warned_of(tmp_path, recwarn):
    (tmp_path / "t.jsonl").write_text('{"query": "a", "texts": ["a cat", "a dog"]}\n' * 3)
    data, texts, tokenizer = fb.open(tmp_path / "t.jsonl"), fb.field("texts"), trained("wordpiece")
    for meant in fb.field("query"), texts.random_choice(), texts[0], texts.parse_json():
        load(data, meant.tokenize(tokenizer, 9, pad_id=0)["input_ids"])
    assert not recwarn
    for first, pair in (texts.lower(), None), (fb.field("query"), texts):
        with pytest.warns(UserWarning, match='"texts" holds lists of strings'):
            load(data, first.tokenize(tokenizer, 9, pad_id=0, pair=pair)["input_ids"])
