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

# Takes the place of the huge number that a tokenizer reports when it has no limit.
_UNSET_LENGTH = 10**9
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def best_device() -> str:
    """Return the device that FOIL_DEVICE names, or else the fastest one at hand."""
    if os.environ.get("FOIL_DEVICE"):
        return os.environ["FOIL_DEVICE"]
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def dtype_for(device: str) -> torch.dtype:
    """Return the highest precision that is usual on a device."""
    if device.startswith("cuda"):
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    return torch.float16 if device == "mps" else torch.float32


def fastest_dtype(device: str) -> torch.dtype:
    """Return the precision that FOIL_DTYPE names, or else the fastest on a device.

    The checkpoint's precision is ignored: bfloat16 is three times as fast on CPUs that have it,
    and far slower on the rest.
    """
    chosen = os.environ.get("FOIL_DTYPE")
    if chosen:
        if chosen not in DTYPES:
            raise FoilError(f"FOIL_DTYPE must be one of {', '.join(DTYPES)}.")
        return DTYPES[chosen]
    if device == "cpu" and has_native_bfloat16():
        return torch.bfloat16
    return dtype_for(device)


def has_native_bfloat16() -> bool:
    """Tell whether the CPU has instructions for bfloat16."""
    return torch.cpu._is_avx512_bf16_supported()


def dtype_name(dtype: torch.dtype) -> str:
    """Return a precision's name, as FOIL_DTYPE spells it."""
    return str(dtype).removeprefix("torch.")


def unused_gpu_warning() -> str | None:
    """Return a warning if the machine seems to have a GPU that torch silently does not use."""
    if os.environ.get("FOIL_DEVICE") or best_device() != "cpu" or not shutil.which("nvidia-smi"):
        return None
    if torch.version.cuda:
        cause = f"This torch needs a driver for CUDA {torch.version.cuda}."
    else:
        cause = "This torch was built without CUDA."
    return f"This machine has NVIDIA's driver, but torch finds no GPU, so it uses the CPU. {cause}"


def load(name: str, dtype: torch.dtype | None = None) -> tuple[Any, Any]:
    """Load a model from the hub or a folder. Returns the network and its tokenizer."""
    source = name.removeprefix(LOCAL_PREFIX)
    folder = Path(source).expanduser()
    if folder.is_dir():
        source = str(folder)
    device = best_device()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        dtype = dtype or dtype_for(device)
        if config.is_encoder_decoder and dtype == torch.float16:
            # T5's activations overflow in float16.
            dtype = torch.float32
        # "auto" spreads a model that is too large for one GPU over all the visible ones.
        placement = "auto" if device == "cuda" else device
        network = _model_class(config).from_pretrained(
            source, dtype=dtype, device_map=placement, trust_remote_code=False
        )
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise FoilError(f"Cannot load {name}: {_cause(error)}") from error
    return tune_for_device(network.eval()), tokenizer


def _model_class(config: Any) -> Any:
    """Return the class of transformers that can write text with such a model."""
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if not is_causal and hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def tune_for_device(network: Any) -> Any:
    """Turn off whatever slows a network down on its device, and return the network."""
    if network.device.type == "cuda":
        # cuDNN's attention compiles a kernel for each shape, and every step has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return network


def context_length(network: Any, tokenizer: Any) -> int:
    """Return the most tokens that a model can read at once."""
    config = network.config.get_text_config()
    for setting in ("max_position_embeddings", "n_positions"):
        length = getattr(config, setting, None)
        if length:
            return int(length)
    return int(min(tokenizer.model_max_length, _UNSET_LENGTH))


def _cause(error: Exception) -> str:
    """Say why a model could not be loaded and what to do, from transformers' error."""
    text = " ".join(str(error).split())
    if "trust_remote_code" in text or "custom code" in text:
        return (
            "it needs its own Python code, which Foil never runs. Serve it behind an API instead."
        )
    if isinstance(error, ImportError):
        return f"it needs a package that is not installed. {text[:300]}"
    is_unknown = "Unrecognized configuration class" in text or "does not recognize" in text
    if is_unknown or "quantiz" in text.lower():
        return f"transformers cannot run it here. Serve it behind an API instead. ({text[:200]})"
    if isinstance(error.__cause__, GatedRepoError):
        return "it is gated. Accept its terms on the Hugging Face hub and set HF_TOKEN."
    if "out of memory" in text.lower():
        return "it does not fit in memory. Choose a smaller model, or make more GPUs visible."
    return f"check its name or folder, and the connection to the Hugging Face hub. ({text[:200]})"
