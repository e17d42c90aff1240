"""Record what transformers' Jinja environment makes of the snippets in snippets.txt.

python generate.py                   rewrites cases.json.gz
python generate.py OUT TEMPLATE...   also renders these released chat templates with several conversations;
                                     DOPPLERNB_JINJA_CASES=OUT makes the tests read the result
"""

import gzip
import json
import sys
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

HERE = Path(__file__).parent
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "A <city>, é"}}}
TOOL = {"type": "function", "function": {"name": "weather", "description": "Today's", "parameters": PARAMETERS}}
ARGUMENTS = {"city": "Paris", "days": 2, "more": [1.5, True, None]}
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}


def says(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


THOUGHT = says("assistant", "<think>\nhm\n</think>\n\nYes.")
CONVERSATIONS: list[dict[str, Any]] = [
    {
        "messages": [says("system", "Be brief."), says("user", " é\u3000"), THOUGHT, says("user", "Why?")],
        "tools": [TOOL],
    },
    {"messages": [says("user", "Hi there ")], "enable_thinking": False},
    {"messages": [says("user", "a"), THOUGHT], "add_generation_prompt": False, "enable_thinking": True},
    {"messages": [says("user", [{"type": "image"}, {"type": "text", "text": "What is it?"}])]},
    {"messages": [says("user", "a"), says("user", "b")]},
    {
        "messages": [
            says("user", "Weather?"),
            says("assistant", "", tool_calls=[CALL]),
            says("tool", "sun", tool_call_id="abcdefghi", name="weather"),
        ],
        "tools": [TOOL],
    },
]


def case(name: str, template: str, conversation: dict[str, Any]) -> dict[str, Any]:
    variables = {"add_generation_prompt": True, "bos_token": "<s>", "eos_token": "</s>", "tools": None} | conversation
    try:
        text, fails = _compile_jinja_template(template).render(**variables), False
    except Exception as error:  # any refusal is an answer to record
        text, fails = str(error), True
    return {"name": name, "template": template, "variables": variables, "text": text, "fails": fails}


def main() -> None:
    snippets = [line for line in (HERE / "snippets.txt").read_text().splitlines() if line and line[0] != "#"]
    cases = [case(line, line.replace("⏎", "\n").replace("␍", "\r"), CONVERSATIONS[0]) for line in snippets]
    cases += [case(path, Path(path).read_text(), each) for path in sys.argv[2:] for each in CONVERSATIONS]
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "cases.json.gz"
    out.write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))


if __name__ == "__main__":
    main()
