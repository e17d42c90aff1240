#!/usr/bin/env bash
# Installs what the full tests hold saved models against: transformers as .tools/torch, llama.cpp as .tools/llama.cpp.
# One that its variable already names is left out.
source "$(dirname "$0")/common.sh"

torch=2.16.0
transformers=5.27.1
peft=0.22.0
llama_cpp=9222

link() { mkdir -p .tools && ln -sfn "$1" ".tools/$2"; }

# It has a Python of its own, so that .venv stays small and the notebooks cannot come to need torch.
if [[ -z ${DOPPLERNB_TEST_PYTHON:-} ]]; then
	folder=$cache/torch-$torch-transformers-$transformers-peft-$peft
	if [[ ! -e $folder/complete ]]; then
		say "installing torch $torch, transformers $transformers and peft $peft, which take several GB"
		quietly "${PYTHON:-python3}" -m venv --clear "$folder"
		quietly "$folder/bin/python" -m pip install "torch==$torch" "transformers==$transformers" "peft==$peft"
		touch "$folder/complete"
	fi
	link "$folder" torch
fi

if [[ -z ${DOPPLERNB_TEST_LLAMA_CPP:-} ]]; then
	folder=$cache/llama.cpp-$llama_cpp
	from_conda_forge "$folder" "llama.cpp=$llama_cpp=cpu*" ||
		fail "micromamba is missing, or could not get llama.cpp: name its programs' folder in DOPPLERNB_TEST_LLAMA_CPP"
	link "$folder" llama.cpp
fi
