"""Write continued.json: what transformers renders with continue_final_message, or null where it refuses."""

import json
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

END = "{% if add_generation_prompt %}<assistant>{% endif %}"
TEXT_TEMPLATES = [
    "{% for m in messages %}<{{ m.role }}>\n{{ m.content }}<end>\n{% endfor %}" + END,
    "{% for m in messages %}<{{ m.role }}>\n{{ m.content | trim }}<end>{% endfor %}" + END,
    "{% for m in messages %}{{ m.content.split('</think>')[-1] }}<end>{% endfor %}",
    "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}",
]
PARTS_TEMPLATE = "{% for m in messages %}{% for p in m.content %}{{ p.text or '<image>' }}{% endfor %}<end>{% endfor %}"


def case(template: str, first: Any, last: Any) -> dict[str, Any]:
    chat = [{"role": "user", "content": first}, {"role": "assistant", "content": last}]
    messages = [
        {"role": m["role"], "parts" if isinstance(m["content"], list) else "content": m["content"]} for m in chat
    ]
    result = {"template": template, "messages": json.loads(json.dumps(messages))}
    try:
        rendered, _ = render_jinja_template([chat], chat_template=template, continue_final_message=True)
    except ValueError:
        rendered = [None]
    return result | {"want": rendered[0]}


def text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


if __name__ == "__main__":
    endings = ["It is", " It is \n", "", "end", "<think>a</think>b"]
    cases = [case(template, "It is?", last) for template in TEXT_TEMPLATES for last in endings]
    image = {"type": "image"}
    cases += [case(PARTS_TEMPLATE, [text("Hi")], last) for last in ([text("a"), image, text("b "), image], [image])]
    Path(__file__).with_suffix(".json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
