"""The process that holds the models. It answers one line of JSON with another."""

import json
import os
import queue
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from monitor.child_process import yield_to_the_daemon
from monitor.errors import InputError

_LONGEST_INPUT_TOKENS = 512
_BATCH = 8
# Not "not_entailment" or "unsupported".
_ENTAILED = {"entailment", "entailed", "entails", "supported", "supports", "consistent"}


def main() -> None:
    threads, niceness = map(int, sys.argv[1:])
    yield_to_the_daemon(niceness)
    for name in ("OMP", "MKL", "OPENBLAS", "RAYON"):
        os.environ[f"{name}_NUM_THREADS"] = str(threads)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # Libraries print.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_while_parent_lives, args=[requests], daemon=True).start()
    while True:
        print(json.dumps(_reply(**json.loads(requests.get()))), file=replies, flush=True)


def _read_while_parent_lives(requests: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)


def _reply(task: str, name: str, pairs: list[list[str]]) -> dict[str, Any]:
    try:
        model, label = _load(task, name)
    except InputError as error:
        return {"error": str(error)}
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:300]
        return {"error": f"{name} cannot be loaded. {type(error).__name__}: {reason}"}
    if not pairs:
        return {"scores": []}
    logits = model.predict(
        pairs, batch_size=_BATCH, activation_fn=lambda raw: raw, convert_to_tensor=True
    ).float()
    scores = logits.sigmoid() if label is None else logits.softmax(-1)[:, label]
    if not scores.isfinite().all():
        return {"error": f"{name} gives scores that are not numbers."}
    return {"scores": scores.tolist()}


@cache
def _load(task: str, name: str) -> tuple[Any, int | None]:
    if name.startswith("/") and not Path(name, "config.json").is_file():
        raise InputError(f"There is no folder {name} with a model's config.json.")
    from sentence_transformers import CrossEncoder
    from transformers import AutoConfig

    def load(**options: bool) -> tuple[Any, int | None]:
        label = _label(task, name, AutoConfig.from_pretrained(name, **options))
        model = CrossEncoder(name, device="cpu", **options)
        # Without its files, a tokeniser is made that knows no words.
        if len(model.tokenizer) < model.config.vocab_size / 2:
            raise OSError("Its tokeniser's files are missing.")
        model.max_seq_length = min(model.max_seq_length, _LONGEST_INPUT_TOKENS)
        return model, label

    # Once it has been downloaded, the hub is not called again.
    with suppress(OSError):
        return load(local_files_only=True, trust_remote_code=False)
    return load(trust_remote_code=False)


def _label(task: str, name: str, config: Any) -> int | None:
    """Which of the model's outputs is the score. None where it has only one."""
    # Any other model would be given a classifier with random weights.
    if not any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ()):
        raise InputError(f"{name} is not a cross-encoder: it has no trained classifier.")
    labels = {str(label).lower(): int(index) for index, label in config.id2label.items()}
    listed = ", ".join(list(labels)[:5])
    if task == "relevance":
        if len(labels) != 1:
            raise InputError(f"{name} is not a reranker: it gives {listed}, and not one score.")
        return None
    entailed = _ENTAILED & labels.keys()
    if len(entailed) != 1:
        raise InputError(f"{name} is not an entailment model: its config's labels are {listed}.")
    return labels[entailed.pop()] if len(labels) > 1 else None


if __name__ == "__main__":
    main()
