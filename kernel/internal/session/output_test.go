package session_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image/png"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryWayToPrintKeepsItsOrderAndStream(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux keeps the order between the two streams")
	}
	_, client := start(t)
	cell := client.Try(`log.SetFlags(0)
for i := range 50 {
	fmt.Println("a", i)
	println("b", i)
	os.Stdout.WriteString("c\n")
	log.Print("d")
}
!echo e; echo f >&2; echo g > /dev/stdout`)
	var want, got []string
	for i := range 50 {
		want = append(want, fmt.Sprint("stdout a ", i), fmt.Sprint("stderr b ", i), "stdout c", "stderr d")
	}
	for _, stream := range cell.All("stream") {
		for line := range strings.Lines(stream["text"].(string)) {
			got = append(got, fmt.Sprint(stream["name"], " ", strings.TrimSpace(line)))
		}
	}
	assert.Equal(t, append(want, "stdout e", "stderr f", "stdout g"), got)
}

func TestDisplaysKeepTheirPlaceAmongPrints(t *testing.T) {
	_, client := start(t)
	assert.Equal(t, strings.Repeat("a<b>", 200), client.Run("%%host\n"+strings.Repeat("print a\nshow b\n", 200)))
}

func TestACharacterSplitBetweenWritesArrivesWhole(t *testing.T) {
	_, client := start(t)
	assert.Equal(t, "😀\uFFFD!", client.Run(`for _, b := range []byte("😀\xff!") {
	os.Stdout.Write([]byte{b})
	time.Sleep(30 * time.Millisecond)
}`))
	assert.Equal(t, "a\uFFFD", client.Run(`fmt.Print("a\xe2")`), "one that is never finished stays in its cell")
	assert.Equal(t, "b", client.Run(`fmt.Print("b")`))
}

func TestBackgroundOutputGoesToTheRunningCellOrElseTheLast(t *testing.T) {
	_, client := start(t)
	first := client.Try("say, said := make(chan string), make(chan bool)\ngo func() { for text := range say { fmt.Print(text); said <- true } }()")
	assert.Equal(t, "during", client.Run(`say <- "during"; _ = <-said`))
	last := client.Try(`time.AfterFunc(50*time.Millisecond, func() { fmt.Print("after") }); _ = 0`)
	last.WaitFor("after")
	assert.Empty(t, first.Text())
}

func TestAFloodIsMergedAndCappedAndItsEndIsKept(t *testing.T) {
	_, client := start(t)
	const lines = 5000
	cell := client.Try(fmt.Sprintf("for i := range %d { fmt.Printf(\"%%999d\\n\", i) }\n42", lines))
	text := cell.Text()
	assert.Less(t, len(text), 2<<20)
	assert.Less(t, len(cell.Messages), lines/5)
	before, after, found := strings.Cut(text, "\n[Too much output.")
	require.True(t, found)
	assert.Contains(t, after, "42")
	var left int
	_, account, _ := strings.Cut(after, "\n[")
	_, err := fmt.Sscanf(account, "%d bytes of output were left out", &left)
	require.NoError(t, err)
	_, end, _ := strings.Cut(account, "]\n")
	assert.True(t, strings.HasSuffix(end, " 4999\n"))
	assert.Equal(t, lines*1000, len(before)+left+len(end), "every byte is shown or counted")

	assert.Equal(t, "next\n", client.Run(`fmt.Println("next")`))
}

func TestLinesAreLimitedWhereSomeoneWatches(t *testing.T) {
	_, client := start(t)
	var all strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&all, i+1)
	}
	text := client.Run("!seq 100000")
	before, after, found := strings.Cut(text, "\n[Too much output.")
	require.True(t, found)
	assert.InDelta(t, 20_000, strings.Count(before, "\n"), 500)
	assert.True(t, strings.HasPrefix(all.String(), before))
	assert.Contains(t, after, "%output 1 > FILE")
	assert.True(t, strings.HasSuffix(after, "\n100000\n"))
	client.Run("%output 1 > all.txt\n!seq 100000 | cmp - all.txt")

	headless := client.Send("shell", "execute_request", content{"code": "!seq 100000", "allow_stdin": false})
	assert.True(t, all.String() == headless.Wait().Text())
}

func TestOutputShowsAnEarlierCellAsItEnded(t *testing.T) {
	_, client := start(t)
	assert.Contains(t, client.Fail("%output"), "no recent cell")
	client.Fail("%%host\nprint gone\nclear\nprint a\nupdate bar 1\nshow b\nupdate bar 2\npanic boom")
	const second = `^\[Output of cell 2: %%host\]\na<2><b>\ncell 2, line 1: boom\n`
	assert.Regexp(t, second, client.Run("%output"))
	client.Fail("%output 99")
	client.Run("x := 1")
	assert.Regexp(t, second, client.Run("%output"), "neither a cell without output nor %output itself counts")
	client.Run("x + 1")
	assert.Regexp(t, second, client.Run("%reset\n%output 2"), "it outlives the worker")
	assert.Equal(t, "[Output of cell 7: x + 1]\n<2>", client.Run("%output 7"))
	assert.Regexp(t, `a b\.txt\na\n2\nb\n\ncell 2, line 1: boom`, client.Run("%output 2 > \"a b.txt\"\n!cat 'a b.txt'"))
	for code, want := range map[string]string{
		"%output 99": "not an earlier one", "%output 0": "not a cell's number", "%output log.txt": "not a cell's number",
		"%output 2 >": "a file's name", "%output 2 >> a": "one >", "%output 2 > absent/a": "absent/a",
	} {
		assert.Contains(t, client.Fail(code), want, code)
	}
}

func TestOnlyRecentOutputIsKept(t *testing.T) {
	_, client := start(t)
	client.Run("!echo first")
	client.Run("!head -c 70000000 /dev/zero; echo end")
	assert.Contains(t, client.Fail("%output 1"), "is gone: it is kept from cell 2 on")
	saved := client.Run("%output 2 > a\n!wc -c < a; tail -c 4 a; rm a")
	assert.Regexp(t, `(?s)without its start.*\n6[67]\d{6}\nend\n$`, saved)
}

func TestAStoppedCellShowsNothingUnderTheNext(t *testing.T) {
	s, client := start(t)
	client.Run("var gate sync.RWMutex\ngate.Lock()\nended := make(chan bool)")
	stopped := client.Start("defer close(ended)\n&gate").WaitFor("drawing")
	s.Interrupt()
	assert.Contains(t, stopped.Wait().Traceback(), "goes on in the background")
	next := client.Try("fmt.Print(`next`)\ngate.Unlock()\n_ = <-ended")
	assert.Equal(t, []string{"status", "execute_input", "stream", "status"}, next.Types())
	assert.Equal(t, "next", next.Text())
}

func TestAFloodOfDisplaysIsCapped(t *testing.T) {
	_, client := start(t)
	cell := client.Try("%%host\n" + strings.Repeat("show a\n", 3000))
	shown := len(cell.All("display_data"))
	assert.GreaterOrEqual(t, shown, 2000)
	assert.Contains(t, cell.Text(), fmt.Sprintf("[%d displays were left out.]", 3000-shown))
}

func TestUpdatesReplaceADisplayOfTheSameCell(t *testing.T) {
	s, client := start(t)
	cell := client.Start("%%host\nupdate bar 0\npassword go on?\n" + strings.Repeat("update bar 1\n", 500) + "update bar 2\nprint end\nwait")
	cell.Until(func() bool { return len(cell.All("input_request")) == 1 })
	client.Send("stdin", "input_reply", content{"value": ""})
	cell.WaitFor("end")
	s.Interrupt()
	shown, updates := cell.Wait().All("display_data"), cell.All("update_display_data")
	require.Len(t, shown, 1)
	assert.Less(t, len(updates), 500)
	assert.Equal(t, content{"data": content{"text/plain": "2"}, "metadata": content{}, "transient": shown[0]["transient"]}, updates[len(updates)-1])

	again := client.Try("%%host\nupdate bar 3").All("display_data")
	require.Len(t, again, 1, "a cell that is run again has lost its old display")
	assert.NotEqual(t, shown[0]["transient"], again[0]["transient"])
}

func TestClearComesBetweenOldAndNewOutput(t *testing.T) {
	_, client := start(t)
	cell := client.Try("%%host\nupdate bar old\nclear\nupdate bar new")
	types := cell.Types()
	assert.Equal(t, []string{"clear_output", "display_data", "status"}, types[len(types)-3:])
	assert.True(t, strings.HasSuffix(cell.Text(), "<new>"))
}

func TestValuesAreShownInTheirRichestForm(t *testing.T) {
	_, client := start(t)
	result := func(code string) content {
		cell := client.Try(code)
		require.Len(t, cell.All("execute_result"), 1, cell.Traceback())
		return cell.All("execute_result")[0]["data"].(content)
	}
	size := func(data content) string {
		encoded, err := base64.StdEncoding.DecodeString(data["image/png"].(string))
		require.NoError(t, err)
		picture, err := png.Decode(bytes.NewReader(encoded))
		require.NoError(t, err)
		return fmt.Sprint(picture.Bounds().Size(), " ", data["text/plain"])
	}
	assert.Equal(t, "(3,2) image 3×2", size(result("image.NewGray(image.Rect(0, 0, 3, 2))")))
	assert.Equal(t, "(1152,768) plot: loss", size(result("p := plot.New()\np.Title.Text = \"loss\"\np")))
	assert.Equal(t, content{"text/html": "<i>complex</i>", "text/plain": "complex"}, result("1i"))
	assert.Equal(t, content{"text/plain": "<nil>"}, result("var none *image.Gray\nnone"))
	assert.Empty(t, client.Try("'a'").All("execute_result"), "an extension can hide a value")
	assert.Contains(t, client.Run("%%host\nnan"), "cannot show application/json")
}
