"""Writes the tiny vision-language checkpoints under vision/, each with what transformers makes of it.

Each has two pictures, shown in one chat. The script needs what generate.py needs, and Pillow.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from cases import Case, sized
from generate import HERE, fresh, load, write_checkpoint, write_json, write_tokenizer
from PIL import Image
from safetensors.torch import save_file

STEPS = 4
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}: {% for part in m.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %}{{ part.text }}{% endif %}{% endfor %}\n{% endfor %}"
    "{% if add_generation_prompt %}a: {% endif %}"
)
CHAT = [{"type": "text", "text": "Is "}, {"type": "image"}, {"type": "text", "text": " like "}, {"type": "image"}]
SIGLIP = {"hidden_size": 15, "intermediate_size": 11, "num_hidden_layers": 2, "num_attention_heads": 3}
SQUARES = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
SQUARES += [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]


def squares(name: str, scale: int, image_size: int, processor: dict[str, Any]) -> tuple[Case, list[str], Any]:
    config = {
        "model_type": name.lower(),
        "image_token_id": 67,
        "scale_factor": scale,
        "text_config": sized("llama", vocab_size=80, rope_theta=300.0),
        "vision_config": {**SIGLIP, "image_size": image_size, "patch_size": 3},
    }
    settings = {"image_processor_type": f"{name}ImageProcessor", "max_image_size": {"longest_edge": image_size}}
    return Case(f"{name}ForConditionalGeneration", config), SQUARES, {**settings, **processor}


# For each: the model, the tokens that it adds to the tokenizer, and its image processor's settings.
CASES = {
    "idefics3": squares("Idefics3", 2, 12, {"size": {"longest_edge": 34}}),
    "smolvlm": squares("SmolVLM", 3, 20, {"do_image_splitting": False, "size": {"longest_edge": 31}, "resample": 2}),
    "qwen3_vl": (
        Case(
            "Qwen3VLForConditionalGeneration",
            {
                "model_type": "qwen3_vl",
                "image_token_id": 67,
                "video_token_id": 70,
                "vision_start_token_id": 68,
                "vision_end_token_id": 69,
                "tie_word_embeddings": True,
                "text_config": sized(
                    "qwen3_vl_text",
                    vocab_size=71,
                    head_dim=14,
                    num_hidden_layers=3,
                    rope_theta=30.0,
                    rope_scaling={"rope_type": "default", "mrope_interleaved": True, "mrope_section": [3, 2, 2]},
                ),
                "vision_config": {
                    "model_type": "qwen3_vl",
                    "depth": 3,
                    "hidden_size": 24,
                    "intermediate_size": 11,
                    "num_heads": 2,
                    "out_hidden_size": 18,
                    "patch_size": 3,
                    "num_position_embeddings": 25,
                    "deepstack_visual_indexes": [0, 1],
                },
            },
        ),
        ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"],
        {
            "image_processor_type": "Qwen2VLImageProcessorFast",
            "patch_size": 3,
            "size": {"shortest_edge": 200, "longest_edge": 700},
            "image_mean": [0.5, 0.4, 0.3],
        },
    ),
}


def write_pictures() -> list[Image.Image]:
    """Writes noise, the hardest thing to resize alike: one picture that shrinks, and one with alpha that grows."""
    random = np.random.default_rng(0)
    pictures = [Image.fromarray(random.integers(0, 256, shape, np.uint8)) for shape in [(29, 53, 3), (13, 7, 4)]]
    for i, picture in enumerate(pictures):
        picture.save(HERE / f"picture{i}.png")
    return pictures


def process(folder: Path, case: Case, settings: Any, pictures: list[Image.Image]) -> dict[str, Any]:
    """Does what the checkpoint's processor does. Its own class is not used: for video it needs torchvision."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = tokenizer.apply_chat_template(
        [{"role": "user", "content": CHAT}], add_generation_prompt=True, tokenize=False
    )
    images = getattr(transformers, settings["image_processor_type"].removesuffix("Fast") + "Pil").from_pretrained(
        folder
    )
    if "scale_factor" in case.config:
        vision = case.config["vision_config"]
        length = (vision["image_size"] // vision["patch_size"] // case.config["scale_factor"]) ** 2
        processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=length)
        return dict(processor(text=text, images=[pictures], add_special_tokens=False, return_tensors="pt"))
    inputs = dict(images(pictures, return_tensors="pt"))
    pieces = text.split("<|image_pad|>")
    for i, grid in enumerate(inputs["image_grid_thw"]):
        pieces[i] += "<|image_pad|>" * (int(grid.prod()) // 4)
    ids = tokenizer("".join(pieces), add_special_tokens=False, return_tensors="pt")["input_ids"]
    return {**inputs, "input_ids": ids, "attention_mask": torch.ones_like(ids), "mm_token_type_ids": (ids == 67).int()}


def write_reference(folder: Path, model: Any, inputs: dict[str, Any]) -> None:
    kept = {"tokens": inputs["input_ids"][0], "pixel_values": inputs["pixel_values"]}
    tower = model.model.visual.blocks if hasattr(model.model, "visual") else model.model.vision_model.encoder.layers
    hook = tower[-1].register_forward_hook(lambda _, __, output: kept.update(tower_out=output.flatten(0, -2)))
    kept["logits"] = model(**inputs).logits[0]
    hook.remove()
    result = model.generate(
        **inputs,
        max_new_tokens=STEPS,
        do_sample=False,
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    kept["new_tokens"], kept["new_logits"] = result.sequences[0, -STEPS:], torch.cat(result.logits)
    (folder / "expected").mkdir()
    save_file(
        {name: value.float().contiguous() for name, value in kept.items()}, folder / "expected/reference.safetensors"
    )


def write_sizes() -> None:
    """Writes the tiles that the released processors' settings make of pictures of many sizes."""
    sizes = [(1, 1), (3, 500), (640, 480), (1024, 500), (1275, 1650), (48, 80), (4032, 3024), (9000, 7000), (5000, 30)]
    idefics = transformers.Idefics3ImageProcessorPil(size={"longest_edge": 2048}, max_image_size={"longest_edge": 512})
    smart_resize = transformers.models.qwen2_vl.image_processing_pil_qwen2_vl.smart_resize
    results = [
        {
            "size": [width, height],
            "grid": idefics.get_number_of_image_patches(height, width)[:0:-1],
            "fitted": smart_resize(height, width, 32, 65536, 16777216)[::-1],
        }
        for width, height in sizes
    ]
    write_json(HERE / "sizes.json", results, None)


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    pictures = write_pictures()
    write_sizes()
    for name, (case, added, settings) in CASES.items():
        folder = fresh(HERE / "vision" / name)
        write_checkpoint(folder, case)
        tokenizer = write_tokenizer(folder)
        tokenizer.add_special_tokens(added)
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        mark = "<|vision_start|><|image_pad|><|vision_end|>" if name == "qwen3_vl" else "<image>"
        (folder / "chat_template.jinja").write_text(TEMPLATE.replace("IMAGE", mark))
        if name == "smolvlm":  # as transformers 5 saves it
            write_json(folder / "processor_config.json", {"image_processor": settings})
        else:
            write_json(folder / "preprocessor_config.json", settings)
        write_reference(folder, load(folder, case), process(folder, case, settings, pictures))


if __name__ == "__main__":
    main()
