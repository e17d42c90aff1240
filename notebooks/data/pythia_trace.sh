#!/bin/sh
# Writes pythia_trace.safetensors: the first layer in detail, and the stream after each of the others.
# It needs torch and transformers, and the script that `dopplernb tracer` prints.
python "${1:-trace_transformers.py}" EleutherAI/pythia-70m pythia_trace.safetensors \
	--prompt "The capital of France is" \
	--names "embed_out layer.0.post_input_norm layer.0.?_proj layer.0.?_rope layer.0.attn_out layer.0.ffn_*
		layer.*.layer_out final_norm"
