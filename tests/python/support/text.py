"""Awkward texts, and small tokenizers of each kind that are trained on them."""

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

CAPTIONS = [
    "A photo of a cat, sitting on the mat.",
    "",
    "Two  dogs\tdon't run 100 miles!\n",
    "Crème brûlée à Zürich, 東京 🐈",
    "the cat </s> and <|endoftext|> the dog",
    "a very long caption about the cat and the dog " * 9,
]


def trained(kind):
    special = ["<pad>", "<unk>", "<s>", "</s>", "<|endoftext|>"]
    if kind == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=90)
    elif kind == "unsplit":
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
        marks = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(marks)
        trainer = trainers.BpeTrainer(vocab_size=120)
    elif kind == "unigram":
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.normalizer = normalizers.NFKC()
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(vocab_size=60, unk_token="<unk>")
    else:
        suffix = {"end_of_word_suffix": "</w>"} if kind == "clip" else {}
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **suffix))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        trainer = trainers.BpeTrainer(vocab_size=120, **suffix)
    if kind == "triples":
        words = Regex(r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")
        letters = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        split = pre_tokenizers.Split(words, "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, letters])
    if kind == "clip":
        spaces = normalizers.Replace(Regex(r"\s+"), " ")
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.NFC(), spaces, normalizers.Lowercase()]
        )
        words = Regex(r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+")
        split = pre_tokenizers.Split(words, "removed", invert=True)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, tokenizer.pre_tokenizer])
    trainer.special_tokens, trainer.show_progress = special, False
    tokenizer.train_from_iterator(CAPTIONS[:3] + CAPTIONS[5:], trainer)
    ends = [(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")]
    tokenizer.post_processor = {
        "clip": processors.RobertaProcessing(*ends[::-1], add_prefix_space=False),
        "bytes": processors.ByteLevel(),
        "wordpiece": processors.BertProcessing(*ends[::-1]),
        "unigram": processors.TemplateProcessing("$A </s>", special_tokens=ends),
    }.get(kind, processors.TemplateProcessing("<s> $A", special_tokens=ends))
    return tokenizer
