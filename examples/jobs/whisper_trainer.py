"""Fine-tunes Whisper under Seq2SeqTrainer, from a manifest of segments, with noise and SpecAugment.

python examples/jobs/whisper_trainer.py                 a tiny new model, on tones that it generates
python examples/jobs/whisper_trainer.py train.json --noise musan/noise --model openai/whisper-small

Each line of the manifest has audio_filepath, duration and text, and perhaps offset.
"""

import warnings
from typing import Any

import numpy as np
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

import flatbatch as fb
import recordings
from command_line import argument_parser, open_or_generate
from flatbatch.hf import TrainerMixin

RATE = 16000
MAX_SECONDS = 30


class Trainer(TrainerMixin, transformers.Seq2SeqTrainer):
    pass


def make_loader(
    data: fb.Dataset,
    tokenizer: Any,
    training: bool,
    noise: fb.Dataset | None = None,
    n_mels: int = 80,
    batch_size: int = 4,
) -> fb.Loader:
    offset = "offset" if "offset" in data.fields else None
    clip = fb.field("audio_filepath").read_file().decode_audio(RATE, 1, offset, "duration")
    if training and noise is not None:
        other = fb.random_record(noise).field("audio").decode_audio(RATE, channels=1)
        clip = clip.add_noise(other, snr_db=(5, 20), p=0.5)
    features = clip.whisper_log_mel(n_mels)
    if training:
        features = features.spec_augment(2, 40, 2, 15)
    ids = fb.field("text").tokenize(tokenizer, max_length=None, padding=False)["input_ids"]
    # The model puts the start token back before the labels, and its loss leaves out -100.
    columns = {"input_features": features, "labels": ids[1:].pad_to(value=-100)}
    return fb.Loader(data, columns, batch_size, shuffle=training)


def tiny_model() -> tuple[Any, Any]:
    """A new model, and a tokenizer of single bytes."""
    start, end = "<|startoftranscript|>", "<|endoftext|>"
    tokens = [end, start, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing(
        f"{start} $A {end}", special_tokens=[(start, 1), (end, 0)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=backend, bos_token=start, eos_token=end, pad_token=end
    )
    settings: dict[str, Any] = {
        "vocab_size": len(tokens),
        "d_model": 32,
        "encoder_layers": 1,
        "encoder_ffn_dim": 64,
        "encoder_attention_heads": 1,
        "decoder_layers": 1,
        "decoder_ffn_dim": 64,
        "decoder_attention_heads": 2,
        "decoder_start_token_id": 1,
        "bos_token_id": 1,
        "eos_token_id": 0,
        "pad_token_id": 0,
        "begin_suppress_tokens": None,
    }
    config = transformers.WhisperConfig(**settings)
    return transformers.WhisperForConditionalGeneration(config), tokenizer


def pretrained_model(name: str, language: str) -> tuple[Any, Any]:
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    prompt = {}
    if getattr(model.generation_config, "is_multilingual", False):
        prompt = {"language": language, "task": "transcribe"}
        model.generation_config.update(**prompt, forced_decoder_ids=None)
    return model, transformers.AutoTokenizer.from_pretrained(name, **prompt)


def make_trainer(
    data: fb.Dataset,
    noise: fb.Dataset | None,
    model: Any,
    tokenizer: Any,
    output: str,
    **arguments: Any,
) -> Trainer:
    # Whisper hears 30 s. Of a longer segment, it would learn to make up the rest of the text.
    fits = np.flatnonzero(data.column("duration") <= MAX_SECONDS)
    if len(fits) < len(data):
        warnings.warn(f"{len(data) - len(fits)} segments over 30 s are left out.", stacklevel=2)
    train, held_out = data.select(fits).split(0.9)

    def compute_metrics(results: Any) -> dict[str, float]:
        def texts(ids: np.ndarray) -> Any:
            ids = np.where(ids < 0, tokenizer.pad_token_id, ids)
            return tokenizer.batch_decode(ids, skip_special_tokens=True)

        pairs = zip(texts(results.predictions), texts(results.label_ids), strict=True)
        return {"exact": float(np.mean([own.strip() == wanted.strip() for own, wanted in pairs]))}

    usual: dict[str, Any] = {
        "eval_strategy": "epoch",
        "logging_strategy": "epoch",
        "predict_with_generate": True,
    }
    n_mels = model.config.num_mel_bins
    evaluation: Any = make_loader(held_out, tokenizer, False, None, n_mels)
    return Trainer(
        model,
        transformers.Seq2SeqTrainingArguments(output, **usual | arguments),
        train_dataset=make_loader(train, tokenizer, True, noise, n_mels),
        eval_dataset=evaluation,
        compute_metrics=compute_metrics,
    )


def main() -> None:
    parser = argument_parser("Fine-tunes Whisper.", "a NeMo manifest")
    parser.add_argument("--noise", help="a folder of recordings to mix in")
    parser.add_argument("--model", help="such as openai/whisper-small; by default a tiny new one")
    parser.add_argument("--language", default="en", help="of the speech, for a multilingual model")
    parser.add_argument("--output", help="where to keep checkpoints")
    options = parser.parse_args()
    transformers.set_seed(0)
    if options.model:
        (model, tokenizer), rate = pretrained_model(options.model, options.language), 1e-5
    else:
        (model, tokenizer), rate = tiny_model(), 3e-3

    generating = recordings.write_speech, 32, recordings.MANIFEST
    with open_or_generate(options.path, *generating) as (data, temporary):
        noise = fb.open(options.noise) if options.noise else None
        if not options.path and not options.noise:
            noise = fb.open(recordings.write_noise(temporary / "noise"), cache_dir=temporary / "c")
        output = options.output or str(temporary)
        arguments = {"num_train_epochs": options.epochs, "learning_rate": rate}
        make_trainer(data, noise, model, tokenizer, output, **arguments).train()


if __name__ == "__main__":
    main()
