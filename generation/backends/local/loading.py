"""From a model's name to its weights on the best device at hand."""

import os
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import GatedRepoError

from generation.backends.names import LOCAL_PREFIX
from persona_core.errors import FoilError

_UNSET_LENGTH = 10**9
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def best_device() -> str:
    if chosen := os.environ.get("FOIL_DEVICE"):
        return chosen
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def dtype_for(device: str) -> torch.dtype:
    """The highest precision that is usual on the device."""
    if device.startswith("cuda"):
        return (
            torch.bfloat16
            if torch.cuda.is_bf16_supported(including_emulation=False)
            else torch.float16
        )
    return torch.float16 if device == "mps" else torch.float32


def fastest_dtype(device: str) -> torch.dtype:
    """Never the checkpoint's own: bfloat16 is three times as fast on CPUs that have it, and far slower on the rest."""
    if chosen := os.environ.get("FOIL_DTYPE"):
        if chosen not in DTYPES:
            raise FoilError(f"FOIL_DTYPE must be one of {', '.join(DTYPES)}.")
        return DTYPES[chosen]
    return torch.bfloat16 if device == "cpu" and has_native_bfloat16() else dtype_for(device)


def has_native_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def unused_gpu() -> str | None:
    """Torch falls back on the CPU without a word."""
    if os.environ.get("FOIL_DEVICE") or best_device() != "cpu" or not shutil.which("nvidia-smi"):
        return None
    built = (
        f"needs a driver for CUDA {torch.version.cuda}"
        if torch.version.cuda
        else "was built without CUDA"
    )
    return f"This machine has NVIDIA's driver, but torch finds no GPU, so it uses the CPU. This torch {built}."


def load(name: str, dtype: torch.dtype | None = None) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    source = name.removeprefix(LOCAL_PREFIX)
    if (folder := Path(source).expanduser()).is_dir():
        source = str(folder)
    device = best_device()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        kind: Any = transformers.AutoModelForCausalLM
        dtype = dtype or dtype_for(device)
        if config.is_encoder_decoder:
            kind = transformers.AutoModelForSeq2SeqLM
            # T5's activations overflow in float16.
            dtype = torch.float32 if dtype == torch.float16 else dtype
        elif type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and hasattr(
            config, "vision_config"
        ):
            kind = transformers.AutoModelForImageTextToText
        # "auto" spreads a model that is too large for one GPU over all the visible ones.
        placement = "auto" if device == "cuda" else device
        network = kind.from_pretrained(
            source, dtype=dtype, device_map=placement, trust_remote_code=False
        )
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise FoilError(f"Cannot load {name}: {_cause(error)}") from error
    return tuned(network.eval()), tokenizer


def tuned(network: Any) -> Any:
    if network.device.type == "cuda":
        # cuDNN's attention compiles a kernel for each new shape, and every step of a batch has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return network


def context_length(network: Any, tokenizer: Any) -> int:
    config = network.config.get_text_config()
    stated = (getattr(config, name, None) for name in ("max_position_embeddings", "n_positions"))
    return int(next(filter(None, stated), min(tokenizer.model_max_length, _UNSET_LENGTH)))


def _cause(error: Exception) -> str:
    said = " ".join(str(error).split())
    if "trust_remote_code" in said or "custom code" in said:
        return (
            "it needs its own Python code, which Foil never runs. Serve it behind an API instead."
        )
    if isinstance(error, ImportError):
        return f"it needs a package that is not installed. {said[:300]}"
    if (
        "quantiz" in said.lower()
        or "Unrecognized configuration class" in said
        or "does not recognize" in said
    ):
        return f"transformers cannot run it here. Serve it behind an API instead. ({said[:200]})"
    if isinstance(error.__cause__, GatedRepoError):
        return "it is gated. Accept its terms on the Hugging Face hub and set HF_TOKEN."
    if "out of memory" in said.lower():
        return "it does not fit in memory. Choose a smaller model, or make more GPUs visible."
    return f"check its name or folder, and the connection to the Hugging Face hub. ({said[:200]})"
