SMALL = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER_DECODER = "hf/google/flan-t5-small"
