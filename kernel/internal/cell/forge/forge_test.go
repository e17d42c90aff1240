package forge

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelfTest(t *testing.T) { require.NoError(t, SelfTest()) }

// TestEveryStubReachesItsSlot fails if the assembler makes a stub of another size than stubAddress assumes.
func TestEveryStubReachesItsSlot(t *testing.T) {
	for index := range stubCount {
		previous, slot := stubTargets[index], Slot{function: &stubTargets[index], code: stubAddress(index)}
		slot.Set(reflect.ValueOf(func(a int, b float64, c string) string { return fmt.Sprint(index, a, b, c) }))
		code := &slot.code
		require.Equal(t, fmt.Sprint(index, 1, 2.5, "c"), (*(*func(int, float64, string) string)(unsafe.Pointer(&code)))(1, 2.5, "c"))
		stubTargets[index] = previous
	}
}

func TestRecursiveTypeSurvivesCollection(t *testing.T) {
	draft := NewDraft(Outline{Name: "main.List", Path: "main", Twin: reflect.TypeFor[struct {
		A *byte
		B string
	}]()})
	draft.DefineStruct([]reflect.StructField{
		{Name: "Next", Type: reflect.PointerTo(draft.Type())},
		{Name: "Text", Type: reflect.TypeFor[string](), Tag: `k:"v"`},
	})
	list := reflect.Zero(reflect.PointerTo(draft.Type()))
	for i := range 100 {
		node := reflect.New(draft.Type())
		node.Elem().Field(0).Set(list)
		node.Elem().Field(1).SetString(fmt.Sprint("node ", i))
		list = node
		runtime.GC()
	}
	for range 99 {
		list = list.Elem().Field(0)
	}
	assert.Equal(t, `&main.List{Next:(*main.List)(nil), Text:"node 0"}`, fmt.Sprintf("%#v", list.Interface()))
	assert.Equal(t, "v", draft.Type().Field(1).Tag.Get("k"))
}

func TestGoroutineAndStack(t *testing.T) {
	other := make(chan unsafe.Pointer)
	go func() { other <- Goroutine() }()
	assert.True(t, Goroutine() != <-other)
	var deeper func(levels int) uintptr
	deeper = func(levels int) uintptr {
		if levels == 0 {
			return StackUsed()
		}
		return deeper(levels - 1)
	}
	assert.Less(t, deeper(0), uintptr(4096))
	assert.Greater(t, deeper(1000), uintptr(16000))
}
