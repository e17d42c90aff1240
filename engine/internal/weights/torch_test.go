package weights

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/weights/pickle"
)

// Package tensor's tests hold the values of these files to PyTorch's.
const torchFiles = "../../tensor/testdata/files/"

func TestContiguousTorchWeightsStayMapped(t *testing.T) {
	for _, file := range []string{"zip.pt", "legacy.bin"} {
		set := open(t, torchFiles+file)
		for _, name := range []string{"bfloat16", "row", "parameter"} {
			span := set.entries[name].array.span
			assert.Same(t, &set.files[0].Bytes()[span.Offset], &get(t, set, name).Bytes()[0], name)
		}
		stepped := get(t, set, "stepped")
		assert.Equal(t, F16, stepped.Type)
		assert.Equal(t, []float32{3, 5, 11, 13}, stepped.RowRange(1, 3).Floats())
		assert.Equal(t, get(t, set, "float32").Bytes(), get(t, set, "float64").Bytes())
		_, err := set.Get("int8")
		assert.ErrorContains(t, err, "has type I8")
	}
}

func TestAModelIsATrainingCheckpointsStateDict(t *testing.T) {
	assert.Equal(t, []string{"bias", "weight"}, open(t, torchFiles+"training.ckpt").Names())
}

func TestAViewMustLieInItsStorage(t *testing.T) {
	storages := map[string]Span{"0": {Size: 24}}
	for _, v := range []view{
		{shape: []int{7}, strides: []int{1}},
		{shape: []int{2, 3}, strides: []int{3, 1}, offset: 1},
		{shape: []int{3}, strides: []int{1 << 62}},
		{offset: 6},
	} {
		v.storage = "0"
		_, err := v.within(storages, 4)
		assert.ErrorContains(t, err, "does not fit its storage")
	}
}

var hostilePickles = map[string]string{
	"]q\x00h\x00a.": "past the limits", // a list that holds itself
	"]" + strings.Repeat("q\x00h\x00\x86", 30) + ".": "past the limits", // 2³⁰ lists
	"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f":           "cut short",
	"h\x07.":                                         "corrupt",
	"(S'x'\nios\nsystem\n.":                          "instruction 0x53",
}

func viewsOf(data string) ([]view, error) {
	root, _, err := pickle.Load([]byte(data), allowGlobal)
	if err != nil {
		return nil, err
	}
	return findViews(stateDict(root))
}

func TestHostilePicklesAreRefused(t *testing.T) {
	for data, message := range hostilePickles {
		_, err := viewsOf(data)
		assert.ErrorContains(t, err, message)
	}
}

func FuzzPickle(f *testing.F) {
	f.Add("]q\x00h\x00a.")
	f.Add("}U\x01wctorch._utils\n_rebuild_tensor\n" +
		"((U\x00ctorch\nFloatStorage\nU\x010NK\x02tQK\x00K\x02\x85K\x01\x85tRs.")
	f.Add("cnumpy._core.numeric\n_frombuffer\n(U\x02abcnumpy\ndtype\nU\x02u1\x85RK\x03U\x01|\x86bK\x02\x85U\x01CtR.")
	f.Fuzz(func(t *testing.T, data string) {
		views, _ := viewsOf(data)
		for _, v := range views {
			if span, err := v.within(map[string]Span{"0": {Size: 64}}, 4); err == nil {
				room := 64
				if v.own != nil {
					room = len(v.own.data)
				}
				require.LessOrEqual(t, span.Offset+span.Size, room)
			}
		}
	})
}
