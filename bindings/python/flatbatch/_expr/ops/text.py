"""Ops on strings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ..._errors import SpecError, checks_arguments
from ..._json import as_json, dtype_name
from .base import Ops

if TYPE_CHECKING:
    from ..expr import Expr


class TextOps(Ops):
    __slots__ = ()

    @checks_arguments
    def replace(self, mapping: Mapping[str, str]) -> Expr:
        """Replaces substrings in one pass from the left, taking the longest key that matches."""
        return self._then("replace", mapping=mapping)

    @checks_arguments
    def lower(self) -> Expr:
        """Python's ``str.lower``."""
        return self._then("lower")

    @checks_arguments
    def encode_utf8(self) -> Expr:
        """A string's bytes, as uint8."""
        return self._then("encode_utf8")

    @checks_arguments
    def lookup(
        self,
        vocabulary: Sequence[str] | Sequence[int] | Mapping[Any, int],
        default: int | None = None,
        dtype: Any = "int64",
        *,
        separator: str | None = None,
    ) -> Expr:
        """A string's index in a list, or its value in a dict.

        The whole numbers of an array or a mask are looked up one by one. What is absent becomes
        ``default``, or without one makes the record bad. With a ``separator``, each piece of a
        text such as ``"cat|dog"`` is looked up, for a ragged array.
        """
        if isinstance(vocabulary, (set, frozenset)):
            raise SpecError("lookup: a set's order differs from run to run.\nPass sorted() of it.")
        if isinstance(vocabulary, Mapping):
            vocabulary = {str(as_json(word, "lookup")): id for word, id in vocabulary.items()}
        pieces = {} if separator is None else {"separator": separator}
        return self._then(
            "lookup", vocabulary=vocabulary, default=default, dtype=dtype_name(dtype), **pieces
        )

    @checks_arguments
    def hash(self, buckets: int) -> Expr:
        """The bucket of a string, or of each whole number of an array, as int64.

        It is ``xxhash.xxh64_intdigest(data) % buckets`` in every version, where ``data`` is the
        string in UTF-8, or the number in 8 little-endian bytes.
        """
        return self._then("hash", buckets=buckets)

    @checks_arguments
    def tokenize(
        self,
        tokenizer: Any,
        max_length: int | None = None,
        padding: Literal["max_length", "longest", "do_not_pad"] | bool = "max_length",
        pad_id: int | None = None,
        *,
        pair: Expr | str | None = None,
        add_special_tokens: bool = True,
        padding_side: Literal["left", "right"] | None = None,
        truncation_side: Literal["left", "right"] | None = None,
    ) -> Expr:
        """Gives ``["input_ids"]``, ``["attention_mask"]`` and ``["token_type_ids"]``, as int64.

        Args:
            tokenizer: The path of a ``tokenizer.json`` or of its folder, a ``tokenizers.Tokenizer``
                or a fast tokenizer of ``transformers``. An object is copied as it is now.
            max_length: The most tokens, special ones included. ``None`` never truncates.
            padding: ``"longest"`` pads to each batch's longest row, and ``False`` leaves the
                columns ragged.
            pad_id: The id to pad with. By default, the tokenizer's own.
            pair: A second text for each row, as an expression or a field's name. Where the two
                are too long, the longer is cut first.
            add_special_tokens: Put the tokenizer's special tokens around the text.
            padding_side: By default, the tokenizer's own.
            truncation_side: By default, the tokenizer's own.
        """
        if hasattr(tokenizer, "backend_tokenizer"):
            if tokenizer.split_special_tokens:
                raise SpecError(
                    "tokenize cannot split special tokens.\n"
                    "Load the tokenizer with split_special_tokens=False, or call it in map()."
                )
            pad_id = tokenizer.pad_token_id if pad_id is None else pad_id
            padding_side = padding_side or tokenizer.padding_side
            truncation_side = truncation_side or tokenizer.truncation_side
            tokenizer = tokenizer.backend_tokenizer
        if hasattr(tokenizer, "to_str"):
            tokenizer = _TokenizerJson(tokenizer.to_str())
        elif not isinstance(tokenizer, (str, os.PathLike)):
            raise SpecError(
                f"tokenize takes a path or a fast tokenizer, not {type(tokenizer).__name__}."
                "\nLoad it with AutoTokenizer.from_pretrained(), or call it in map()."
            )
        texts = self if pair is None else self._paired_with(pair, "tokenize's pair")
        return texts._then(
            "tokenize",
            tokenizer=tokenizer,
            max_length=max_length,
            padding=padding,
            pad_id=pad_id,
            add_special_tokens=add_special_tokens,
            padding_side=padding_side,
            truncation_side=truncation_side,
        )


class _TokenizerJson(str):
    """A tokenizer's JSON, which is too long to show in an expression's ``repr``."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<tokenizer>"
