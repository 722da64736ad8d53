"""Write language models of other families, with random weights, as onnxruntime-genai builds them.

usage: export_decoders.py FOLDER [NAME...]

`qwen2` has the sizes of Qwen2.5-0.5B, for tests/bench/decode.py. The others are small.
Needs torch, transformers, onnxruntime-genai, onnx_ir and onnxscript.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

SMALL = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 20480,
    "max_position_embeddings": 1024,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
QWEN = {
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "vocab_size": 151936,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": True,
}
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 32, "long_factor": [2.0] * 32}
FAMILIES = {
    "qwen2": QWEN,
    "qwen3": {"head_dim": 128},
    "gemma2": {"head_dim": 64, "sliding_window": 64},
    "granite": {},
    "mistral": {},
    "olmo": {},
    "phi": {},
    "phi3": {"original_max_position_embeddings": 272, "rope_parameters": LONG_ROPE},
}


def export(family, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SMALL | FAMILIES[family])
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    with tempfile.TemporaryDirectory() as source:
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(source)
        tokenizer.save_pretrained(source)
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        flags = ["-i", source, "-c", source, "-o", folder, "-p", "int4"]
        subprocess.run([*builder, *flags, "--extra_options", "hf_token=false"], check=True)


if __name__ == "__main__":
    for name in sys.argv[2:] or FAMILIES:
        export(name, Path(sys.argv[1], name))
