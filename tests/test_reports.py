"""What users of other kernels have reported, one test for each kind of fault."""

import pytest
from harness import PATIENCE


class Fails(str):
    """The cell must fail, with this in its traceback."""


# Each report's cells, and the whole output of each.
REPORTS = {
    "gophernotes-179-print-has-no-result": [('fmt.Println("a")', "a\n")],
    "gophernotes-149-builtin-println": [('println("a")', "a\n")],
    "gophernotes-263-generic-package": [('import "sync"', ""), ("sync.OnceValue(func() int { return 1 })()", "1")],
    "gophernotes-122-fatal-error": [("new(sync.Mutex).Unlock()", Fails("unlock of unlocked mutex")), ("1", "1")],
    "gonb-87-variables-carry-over": [("n := 1", ""), ("n", "1")],
    "gonb-128-statements-after-a-mark": [("var n int", ""), ("%%\nn = 2\nfmt.Println(n)", "2\n"), ("n", "2")],
    "gonb-131-two-value-var": [('var n, _ = strconv.Atoi("1")', ""), ("n", "1")],
    "gonb-23-generic-type": [("type B[T any] struct{ V T }", ""), ("B[int]{1}", "{V:1}")],
    "evcxr-400-idle-after-compile-error": [("nosuch()", Fails("undefined: nosuch")), ("1", "1")],
    "evcxr-422-unfinished-code": [("a := fmt.", Fails("expected")), ("1", "1")],
    "evcxr-92-variables-after-errors": [
        ("x := 1", ""),
        ("panic(0)", Fails("panic(0)")),
        ("nosuch", Fails("undefined")),
        ("%vars", "Name   Type   Value\nx      int    1\n"),
    ],
    "ipykernel-1289-background-output": [
        ("now, done := make(chan int), make(chan int)\ngo func() { fmt.Println(<-now); close(done) }()", ""),
        ("now <- 1\n_ = <-done", "1\n"),
    ],
    "ipykernel-630-direct-writes": [('os.Stdout.WriteString("a")', "a"), ('os.Stderr.WriteString("b")', "b")],
    "yaegi-1673-replaced-function": [
        ("func f() int { return 1 }; func g() int { return f() }", ""),
        ("func f() int { return 2 }", ""),
        ("g()", "2"),
    ],
    "yaegi-731-second-import": [('import "os"', ""), ('import "os"', "")],
    "yaegi-806-failed-line": [("y := 5; nosuch()", Fails("undefined: nosuch")), ("y", Fails("undefined: y"))],
    "yaegi-1674-min-and-max": [("max(1, 2)", "2")],
    "yaegi-1691-type-name": [("type P struct{}", ""), ('fmt.Printf("%T", P{})', "main.P")],
    "yaegi-1345-errors-as": [
        ('type E struct{ Code int }\nfunc (e *E) Error() string { return "e" }', ""),
        ('var e *E\nfmt.Println(errors.As(fmt.Errorf("wrapped: %w", &E{7}), &e))\ne.Code', "true\n7"),
    ],
    "yaegi-1656-embedded-json": [
        ("type Inner struct{ A int }\ntype Outer struct { Inner; B int }", ""),
        ("text, _ := json.Marshal(Outer{Inner{1}, 2})\nstring(text)", '{"A":1,"B":2}'),
    ],
}


@pytest.mark.parametrize("report", REPORTS)
def test_report(kernel, report):
    for code, expected in REPORTS[report]:
        if isinstance(expected, Fails):
            assert expected in kernel.fail(code)
        else:
            assert kernel.run(code) == expected


def test_gophernotes_22_completion_runs_no_code(kernel):
    kernel.run("calls := 0\nfunc builder() *strings.Builder { calls++; return nil }")
    for code, match in [("strings.ToU", "ToUpper"), ("builder().WriteS", "WriteString"), ("doppler.Lo", "Load")]:
        assert match in kernel.client.complete(code, reply=True, timeout=PATIENCE)["content"]["matches"]
    assert kernel.run("calls") == "0"


def test_gonb_38_scan_prompts(kernel):
    cell = kernel.start("var s string; fmt.Scan(&s)\ns")
    assert kernel.client.get_stdin_msg(timeout=PATIENCE)["msg_type"] == "input_request"
    kernel.client.input("typed")
    assert kernel.finish(cell).text == "typed"


def test_evcxr_439_interrupt_reply_has_a_status(kernel):
    cell = kernel.wait_for(kernel.start('fmt.Print("started")\nfor {}'), "started")
    kernel.client.control_channel.send(kernel.client.session.msg("interrupt_request", {}))
    assert kernel.client.get_control_msg(timeout=PATIENCE)["content"] == {"status": "ok"}
    assert kernel.finish(cell).reply["ename"] == "Interrupted"


def test_evcxr_13_command_output_reaches_the_notebook(kernel):
    listing = kernel.run("%help")
    assert all(command in listing for command in ("!COMMAND", "%vars", "%time", "%env", "%cd", "%reset"))


def test_evcxr_194_a_variable_can_be_inspected(kernel):
    kernel.run("x := 41 + 1")
    text = kernel.client.inspect("x", reply=True, timeout=PATIENCE)["content"]["data"]["text/plain"]
    assert "int" in text and "42" in text


def test_yaegi_1686_goroutines_can_be_stopped_after_their_cell(kernel):
    cell = kernel.finish(kernel.start('go func() { defer fmt.Print("ended"); for { time.Sleep(1e9) } }()'))
    kernel.manager.interrupt_kernel()
    assert kernel.read(cell, lambda: cell.text).text == "ended"
