"""Jupyter's own suite for kernels, with a sample for every test that it has for protocol 5.4."""

from unittest import SkipTest

import jupyter_kernel_test
import pytest


@pytest.fixture(autouse=True)
def skipping_fails(monkeypatch):
    """The suite skips whatever it has no sample for, so a skip means that a part went untested."""
    assert jupyter_kernel_test.SkipTest is SkipTest
    monkeypatch.setattr(jupyter_kernel_test, "SkipTest", AssertionError)


class TestConformance(jupyter_kernel_test.KernelTests):
    kernel_name = "dopplernb"
    language_name = "go"
    file_extension = ".go"

    code_hello_world = 'fmt.Println("hello, world")'
    code_stderr = 'fmt.Fprintln(os.Stderr, "oops")'
    code_generate_error = 'panic("broken")'
    code_page_something = "%help strings.Fields"
    code_inspect_sample = "doppler.Load"
    code_clear_output = "doppler.Clear()"
    code_history_pattern = "1?2*"
    supported_history_operations = ("tail", "range", "search")

    completion_samples = (
        {"text": "strings.ToUp", "matches": {"ToUpper", "ToUpperSpecial"}},
        {"text": "%res", "matches": {"%reset"}},
    )
    complete_code_samples = ("1", 'fmt.Println("hello, world")', "func f() {\n}", "!ls")
    incomplete_code_samples = ("func f() {", "s := `raw", "x := 1 +")
    invalid_code_samples = ("x := )",)
    code_execute_result = (
        {"code": "1+2+3", "result": "6"},
        {"code": "[]int{1, 4, 9}", "result": "[1 4 9]"},
        {"code": "image.NewGray(image.Rect(0, 0, 2, 2))", "mime": "image/png"},
    )
    code_display_data = (
        {"code": 'doppler.Show(doppler.HTML("<b>bold</b>"))', "mime": "text/html"},
        {"code": 'doppler.Show(doppler.Markdown("*slanted*"))', "mime": "text/markdown"},
        {"code": "doppler.Show(plot.New())", "mime": "image/png"},
    )
