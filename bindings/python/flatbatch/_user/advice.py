"""What to do about each bottleneck."""

ADVICE = {
    "model": "The loader keeps up with your loop.",
    "storage": "Use more threads than there are cores, or a larger cache_limit.",
    "read": "Use uncompressed shards, or more cores.",
    "decode": "Use more cores, decode_image(draft=True) or cache().",
    "transform": "Use more cores, or fewer and smaller views.",
    "pack": "Use smaller dtypes.",
    "python": "Your map or dataset runs under one GIL. Pass workers= to run it in processes, or "
    "use native ops in its place.",
    "gil": "Your map or dataset keeps your loop waiting for the GIL. Pass workers= to run it in "
    "processes.",
}
ADVICE_WITH_WORKERS = (
    "Your map or dataset is the slowest stage. Use more workers if there are cores for them, or "
    "native ops in its place."
)


def advice(bottleneck: str, workers: int) -> str:
    return ADVICE_WITH_WORKERS if bottleneck == "python" and workers else ADVICE[bottleneck]
