"""Draws page.png, and writes the tokens that transformers' greedy search reads from it with Granite-Docling.

It needs Pillow, torch, transformers and the DejaVu fonts.
"""

import json
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont
from transformers import AutoModelForImageTextToText, AutoProcessor

MODEL = "ibm-granite/granite-docling-258M"
HERE = Path(__file__).parent
TABLE = [["Planet", "Moons", "Days in a year"], ["Venus", "0", "225"], ["Earth", "1", "365"], ["Mars", "2", "687"]]


def draw() -> Image.Image:
    page = Image.new("L", (1024, 500), "white")
    pen = ImageDraw.Draw(page)
    plain, bold = ImageFont.truetype("DejaVuSerif.ttf", 20), ImageFont.truetype("DejaVuSerif-Bold.ttf", 20)
    pen.text((80, 50), "The inner planets", font=bold.font_variant(size=32), fill="black")
    pen.text((80, 120), "A planet that is further from the Sun takes longer to go round it.", font=plain, fill="black")
    for row, cells in enumerate(TABLE):
        for column, cell in enumerate(cells):
            x, y = 80 + 260 * column, 200 + 52 * row
            pen.rectangle((x, y, x + 260, y + 52), outline="black")
            pen.text((x + 16, y + 14), cell, font=plain if row else bold, fill="black")
    return page


def main() -> None:
    page = draw()
    page.save(HERE / "page.png", optimize=True)
    processor = AutoProcessor.from_pretrained(MODEL)
    content = [{"type": "image"}, {"type": "text", "text": "Convert this page to docling."}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=text, images=[page], return_tensors="pt")
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    output = model.generate(**inputs, max_new_tokens=256, do_sample=False, use_cache=True)
    prompt = inputs["input_ids"][0].tolist()
    tokens = output[0, len(prompt) :].tolist()
    result = {"promptLength": len(prompt), "tokens": tokens, "text": processor.decode(tokens)}
    (HERE / "page.json").write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    main()
