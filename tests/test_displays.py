"""Displays in JupyterLab: values read off them against the tensors, and their static forms.

DOPPLERNB_SCREENSHOTS=FOLDER saves what was shown.
"""

import json
import math
import os
import random
import re
import shutil
import struct
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest
from harness import PATIENCE, ROOT, write_notebook
from playwright.sync_api import expect
from test_lab import running_lab

TINY = ROOT / "engine/internal/arch/testdata/models/llama"
HEADS, HEAD_SIZE, TOKENS = 12, 4, 150
MARKUP = "<img/src=x/onerror=window.attacked=1>"
# The tiny model's vocabulary gains these, and the prompt has them from position 1 on.
ADDED = [MARKUP, "</script>", "Mary", " Mary", "東京", "$x$"]
LABELS = [MARKUP, "</script>", "Mary", "·Mary", "東京", "$x$"]

CELLS = {
    "setup": """m := doppler.Load("model", doppler.Backend("cpu"))
ids := []int{2, 67, 68, 69, 70, 71, 72}
for len(ids) < 512 {
    ids = append(ids, 4+len(ids)*len(ids)%61)
}
t, long := m.Trace(ids[:150], "layer.0.*"), m.Trace(ids, "layer.0.attn_probs")
lens, surprise := m.Lens(ids[:150]), m.LogProbs(ids[:150])
saved, _ := json.Marshal(map[string]any{
    "probs": t.Get("layer.0.attn_probs").Floats(), "q": t.Get("layer.0.q_rope").Floats(),
    "lens": lens.Probabilities.Floats(), "surprise": surprise.Floats(),
    "long": long.Get("layer.0.attn_probs").Select(0, 11).Select(0, 511).Floats(),
})
os.WriteFile("tensors.json", saved, 0o600)
t.Attention("layer.0.attn_probs", 3).Save("attention.html")
t.Attention("layer.0.attn_probs", 3).Save("attention.svg")""",
    "tensor": 't.Get("layer.0.q_rope")',
    "attention": 't.Attention("layer.0.attn_probs")',
    "lens": "lens",
    "highlight": "doppler.Highlight(t.Pieces, surprise, doppler.Labels{})",
    "scatter": 'doppler.Scatter(doppler.Range(3).Mul(2), surprise.Slice(0, 0, 3), doppler.Labels{Y: "nats",\n'
    '    Rows: t.Pieces[1:4], Groups: []string{"a", "b", "a"}})',
    "compare": 'g := m.With(doppler.Backend("webgpu"))\nk := doppler.BuiltinKernel("rope")\n'
    'mine := doppler.Kernel(k.Source + "// my own rope")\n'
    'doppler.Compare(m, g.With(doppler.Use(mine, "layer.0.q_rope"), doppler.Add("layer.0.o_proj",\n'
    "    doppler.Noise(1, 48))), ids[:4], doppler.Steps(0), doppler.Quiet())",
    "profile": "m.Profile(ids[:4], doppler.Quiet())",
    "picture": "doppler.NewPicture(doppler.Noise(1, 3, 20, 30))",
    "awkward": """nan, none := doppler.Full(math.NaN(), 3), doppler.Labels{}
last := m.Trace(ids[:150], "layer.0.attn_*", doppler.Positions(-1))
doppler.Show(doppler.Range(9), doppler.Noise(1, 1, 7, 3, 1), nan, doppler.HeatMap(doppler.Range(1), none),
    doppler.Plot(nan, none), doppler.Table([]string{"a"}, nil), last.Attention("layer.0.attn_scores", 1, -1),
    doppler.HeatMap(doppler.Noise(1, 2, 3, 2, 2), none), doppler.Range(4_000_000).Reshape(2000, 2000))""",
    "small": """split := []string{"to", " <0xE6>", "<0x9D>", "<0xB1>", "!"}
wide := []string{"a", "WWWWWWWWWWWW", "b"}
doppler.Show(m.PatchEach([][]int{ids[:3], ids[:5]}, doppler.Zero(), "layer.0.attn_out", doppler.Logit([]int{5}),
    doppler.By("head", "position"), doppler.Heads(6), doppler.Positions(-2, -1), doppler.Quiet()).Effect,
    doppler.Highlight(split, doppler.Range(4), none),
    doppler.HeatMap(doppler.Range(3).Reshape(3, 1), doppler.Labels{Y: "query", Rows: wide}))""",
}
LARGE = 'long.Attention("layer.0.attn_probs")'
# Times a cell in the page itself, from the key that runs it to the frame after its maps are there.
STOPWATCH = """cell => {
    let started;
    window.addEventListener("keydown", () => { started = performance.now() }, true);
    window.drawn = (async () => {
        const frame = () => new Promise(requestAnimationFrame);
        while (!cell.querySelector(".doppler-figure")?.shadowRoot.querySelector("canvas")) await frame();
        await frame();
        return (performance.now() - started) / 1000;
    })();
}"""


def write_model(folder):
    """A Llama of 12 heads with random weights, whose attention is broad and so compresses badly."""
    width, inner, vocabulary = HEADS * HEAD_SIZE, 8, 67 + len(ADDED)
    shutil.copytree(TINY, folder, ignore=shutil.ignore_patterns("expected", "*.safetensors"))
    config = json.loads((folder / "config.json").read_text())
    config |= {"hidden_size": width, "intermediate_size": inner, "vocab_size": vocabulary}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": HEADS}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"] |= {piece: 67 + index for index, piece in enumerate(ADDED)}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    layer = {f"self_attn.{name}_proj": [width, width] for name in "qkvo"}
    layer |= {"mlp.gate_proj": [inner, width], "mlp.up_proj": [inner, width], "mlp.down_proj": [width, inner]}
    layer |= {"input_layernorm": [width], "post_attention_layernorm": [width]}
    shapes = {"embed_tokens": [vocabulary, width], "norm": [width]}
    shapes |= {f"layers.{index}.{name}": shape for index in range(2) for name, shape in layer.items()}
    header, data, noise = {}, b"", random.Random(0)
    for name, shape in shapes.items():
        values = [noise.gauss(0, 0.2) if len(shape) == 2 else 1 for _ in range(math.prod(shape))]
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


class Lab:
    """The notebook of CELLS, run in a JupyterLab."""

    def __init__(self, browser, url, folder):
        self.url, self.folder = url, folder
        self.context = browser.new_context(viewport={"width": 1300, "height": 1300})
        self.context.set_default_timeout(PATIENCE * 1000)
        self.errors = []
        self.page = self.open(url)
        expect(self.page.get_by_text("Go (dopplernb) | Idle")).to_be_visible()
        for index in range(len(CELLS)):
            self.run(index)
        self.tensors = json.loads((folder / "tensors.json").read_text())
        self.save()
        # Jupyter signs a notebook's contents, so a changed copy is not trusted.
        notebook = nbformat.read(folder / "try.ipynb", as_version=4)
        notebook.cells[0].source = "// a stranger's"
        nbformat.write(notebook, folder / "stranger.ipynb")

    def open(self, url):
        page = self.context.new_page()
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(url)
        return page

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def run(self, index):
        self.cell(index).locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        expect(self.cell(index).locator(".jp-InputPrompt")).to_have_text(re.compile(r"\d"))
        assert not self.cell(index).locator("[data-mime-type$=stderr]").all_inner_texts()

    def save(self):
        with self.page.expect_response(lambda response: response.request.method == "PUT" and ".ipynb" in response.url):
            self.page.keyboard.press("Control+s")

    def output(self, name):
        return self.cell(list(CELLS).index(name)).locator(".doppler-figure")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)


def screenshot(target, name, **options):
    if folder := os.environ.get("DOPPLERNB_SCREENSHOTS"):
        target.screenshot(path=Path(folder, f"displays-{name}.png"), **options)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with running_lab(folder) as url:
        write_model(folder / "work" / "model")
        write_notebook(folder / "work" / "try.ipynb", *CELLS.values(), LARGE)
        opened = Lab(browser, url, folder / "work")
        yield opened
        assert not opened.errors
        assert not any(page.evaluate("window.attacked") for page in opened.context.pages)
        opened.context.close()


def read(figure):
    """The value that a display reads out, and where it says that it is."""
    value, _, place = figure.locator(".readout").first.text_content().partition(" at ")
    return float(value), place


def ranking(figure):
    rows = figure.locator(".ranking div").all()
    return [(row.locator("span").first.text_content(), float(row.locator("b").text_content())) for row in rows]


def point(area, row, column, rows, columns):
    box = area.bounding_box()
    area.hover(position={"x": (column + 0.5) * box["width"] / columns, "y": (row + 0.5) * box["height"] / rows})


def test_a_traced_tensor(lab):
    figure = lab.output("tensor")
    area = figure.locator(".area")

    def q(token, head, dim):
        return lab.tensors["q"][(token * HEADS + head) * HEAD_SIZE + dim]

    point(area, 1, 2, TOKENS, HEAD_SIZE)
    assert read(figure) == (q(1, 0, 2), f"[1, 0, 2], token 1 {MARKUP}, head 0, dim 2")

    area.focus()
    lab.press(*["ArrowDown"] * 4, "End", "Shift+PageDown")
    assert read(figure) == (q(4, 10, 3), "[4, 10, 3], token 4 ·Mary, head 10, dim 3")

    lab.press(*"++++")
    texts = area.locator("text").all_text_contents()
    assert {"3 Mary", "4 ·Mary", "5 東京", f"{q(4, 10, 3):.3g}"} <= set(texts)
    screenshot(figure, "zoomed")

    lab.press("0")
    point(area, 20, 1, TOKENS, HEAD_SIZE)
    lab.page.mouse.down()
    point(area, 29, 2, TOKENS, HEAD_SIZE)
    lab.page.mouse.up()
    point(area, 3, 0, 10, 2)
    assert read(figure)[0] == q(23, 10, 1)

    figure.locator("select").nth(1).select_option("head")
    point(area, 149, 7, TOKENS, HEADS)
    assert read(figure)[0] == q(149, 7, 2)


def test_attention(lab):
    figure = lab.output("attention")

    def row(head, query):
        return lab.tensors["probs"][(head * TOKENS + query) * TOKENS :][:TOKENS]

    expect(figure.locator(".facets canvas")).to_have_count(HEADS)
    figure.get_by_role("button", name="head 7").click()
    words = figure.locator(".text span")
    assert words.all_text_contents()[1:7] == ADDED
    words.nth(120).click()
    weights = row(7, 120)
    top = sorted(range(TOKENS), key=lambda key: -weights[key])[:5]
    assert [(int(name.split()[0]), value) for name, value in ranking(figure)] == [(key, weights[key]) for key in top]

    colours = words.evaluate_all("spans => spans.map(span => getComputedStyle(span).backgroundColor)")
    strengths = [float(colour.rstrip(")").split(",")[3]) for colour in colours]
    assert strengths == pytest.approx([max(strengths) * weight / max(weights) for weight in weights], abs=0.01)

    words.nth(2).hover()
    value, place = read(figure)
    assert value == weights[2] and place.endswith("key 2 </script>")
    point(figure.locator(".area"), 149, 33, TOKENS, TOKENS)
    assert read(figure)[0] == row(7, 149)[33]
    screenshot(figure, "attention")


def test_the_lens(lab):
    figure = lab.output("lens")
    box = figure.locator(".lens")
    assert figure.locator("thead th").all_text_contents()[2:8] == [f"{i + 1}{text}" for i, text in enumerate(LABELS)]
    box.focus()
    lab.press("End", "ArrowLeft", "ArrowUp")
    assert [value for _, value in ranking(figure)[:5]] == lab.tensors["lens"][148 * 5 :][:5]
    assert box.evaluate("box => box.scrollLeft") > 1000
    assert figure.get_by_role("rowheader").first.bounding_box()["x"] == pytest.approx(box.bounding_box()["x"], abs=1)
    assert box.bounding_box()["width"] < 1300


def test_highlighted_text_and_a_scatter_plot(lab):
    figure = lab.output("highlight")
    figure.locator(".text span").nth(4).hover()
    assert read(figure) == (lab.tensors["surprise"][3], "token 4 ·Mary")
    figure.locator(".text span").first.hover()
    expect(figure.locator(".readout")).to_contain_text("no value at token 0")

    figure = lab.output("scatter")
    figure.locator("path[stroke='#e69f00']").scroll_into_view_if_needed()
    dot = figure.locator("path[stroke='#e69f00']").bounding_box()
    lab.page.mouse.move(dot["x"], dot["y"])
    assert float(figure.locator(".readout b").text_content()) == lab.tensors["surprise"][1]
    expect(figure.locator(".readout")).to_contain_text("x 2, b, point 1 </script>")


def test_tables_sort_and_open(lab):
    figure = lab.output("compare")
    figure.locator("summary").click()
    table = figure.locator("details table")
    table.get_by_role("button", name="op alone").click()
    errors = [float(text) for text in table.locator("td:nth-child(3)").all_text_contents()]
    assert errors == sorted(errors, reverse=True) and errors[0] > 0.1
    table.locator("tr", has_text="layer.0.q_rope").get_by_role("button").click()
    expect(table.locator(".source")).to_contain_text(re.compile(r'KernelAt\("layer.0.q_rope".*my own rope', re.S))

    table = lab.output("profile").locator("table").first
    for _ in range(2):
        table.get_by_role("button", name="time").click()
    texts = [text.split() for text in table.locator("td:nth-child(3)").all_text_contents()]
    times = [float(number) * {"µs": 1, "ms": 1e3, "s": 1e6}[unit] for number, unit in texts]
    assert times == sorted(times) and times[0] < times[-1]


def test_pictures_have_alt_text(lab):
    expect(lab.output("picture").get_by_role("img")).to_have_accessible_name("a picture of 30 × 20 pixels")
    expect(lab.output("attention").get_by_role("img")).to_have_accessible_name(re.compile("^head 0, largest"))


def test_awkward_shapes(lab):
    figures = lab.output("awkward")
    expect(figures.locator(".title")).to_have_count(9)
    for area in figures.locator(".area").all():
        area.click()
        lab.press("+", "ArrowDown", "End", "PageDown")
    assert not re.search("undefined|could not draw", "".join(figures.locator("div").all_text_contents()))

    pooled = figures.last
    expect(pooled).to_contain_text("largest of a block of [2 1]")
    pooled.locator(".area").focus()
    lab.press(*["Shift+ArrowUp"] * 3)
    value, place = read(pooled)
    row, column = json.loads(place)
    assert value == 2000 * row + column
    screenshot(figures.nth(6), "one-query")


def test_bars_of_scores(lab):
    figure = lab.output("awkward").nth(6)
    widths = [bar.bounding_box()["width"] for bar in figure.locator(".ranking .bar").all()]
    assert len(widths) == 5 and widths == sorted(widths, reverse=True) and 0 < widths[-1] < widths[0]


def test_small_displays(lab):
    effect, text, named = lab.output("small").all()
    point(effect.locator(".area"), 1, 0, 2, 2)
    assert read(effect)[1] == "prompt 1, layer 0, head 6, position -2"
    assert effect.locator(".readout").evaluate("line => line.scrollWidth <= line.clientWidth")

    assert text.locator(".text span").all_text_contents() == ["to", " ", "", "東", "!"]
    text.locator(".text span").nth(2).hover()
    assert read(text) == (1, "token 2 <0x9D>")

    title, label = (named.locator("text", has_text=words).bounding_box() for words in ("query", "WWW"))
    assert title["x"] + title["width"] <= label["x"]
    screenshot(lab.cell(list(CELLS).index("small")), "small")


def test_saved_pages(lab):
    page = lab.open((lab.folder / "attention.html").as_uri())
    point(page.locator(".area"), 80, 5, TOKENS, TOKENS)
    assert read(page)[0] == lab.tensors["probs"][(3 * TOKENS + 80) * TOKENS + 5]
    page.goto((lab.folder / "attention.svg").as_uri())
    assert "5 東京" in page.locator("text").all_text_contents()


def assert_static(page, name):
    cells = {name: page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea") for index, name in enumerate(CELLS)}
    for pictured in ("tensor", "attention", "highlight", "scatter", "compare", "picture"):
        picture = cells[pictured].locator("img")
        expect(picture).to_be_visible()
        assert picture.evaluate("async img => { await img.decode(); return img.naturalWidth }") > 0
    expect(cells["lens"].locator("td").nth(2)).to_have_text(f"1 {MARKUP}")
    expect(cells["lens"].locator("td").nth(7)).to_have_text("6 $x$")
    expect(cells["profile"].locator("td").first).to_have_text("kernel")
    text = "".join(cell.text_content() for cell in cells.values())
    assert not re.search("base64|style=|<t[dhrb]|<details|function", text)
    assert page.locator(".doppler-figure").count() == 0
    for shown in ("attention", "lens", "highlight", "compare", "profile"):
        screenshot(cells[shown], f"{name}-{shown}")
    assert not page.evaluate("window.attacked")
    page.close()


def test_an_untrusted_notebook(lab):
    assert_static(lab.open(lab.url.replace("lab/tree/try", "lab/workspaces/other/tree/stranger")), "untrusted")


def test_a_sanitised_export(lab):
    address = urlsplit(lab.url)
    url = f"http://{address.netloc}/nbconvert/html/stranger.ipynb?sanitize_html=true&{address.query}"
    page = lab.context.new_page()
    page.route(lambda other: urlsplit(other).netloc != address.netloc, lambda route: route.abort())
    page.goto(url)
    assert_static(page, "export")


def test_twelve_heads_of_512_tokens(lab):
    lab.page.bring_to_front()
    figure = lab.cell(len(CELLS)).locator(".doppler-figure")
    lab.cell(len(CELLS)).evaluate(STOPWATCH)
    lab.run(len(CELLS))
    seconds = lab.page.evaluate("window.drawn")
    lab.save()
    (output,) = nbformat.read(lab.folder / "try.ipynb", as_version=4).cells[-1].outputs
    size = len(json.dumps(output))
    print(f"{size} bytes in {seconds:.2f} s")
    assert size < 5e6

    expect(figure).to_contain_text("8-bit")
    figure.get_by_role("button", name="head 11").click()
    weights = lab.tensors["long"]
    assert [value for _, value in ranking(figure)] == sorted(weights, reverse=True)[:5]
    middling = weights.index(sorted(weights)[400])
    figure.locator(".text span").nth(middling).hover()
    shown = figure.locator(".readout b").text_content()
    assert shown.startswith("≈") and float(shown[1:]) == pytest.approx(weights[middling], rel=0.08)
