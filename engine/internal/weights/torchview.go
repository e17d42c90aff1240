package weights

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/weights/pickle"
)

// The functions that a pickle names to make a tensor.
const (
	rebuildV1        = "torch._utils._rebuild_tensor"
	rebuildV2        = "torch._utils._rebuild_tensor_v2"
	rebuildV3        = "torch._utils._rebuild_tensor_v3"
	rebuildParameter = "torch._utils._rebuild_parameter"
	rebuildWithState = "torch._utils._rebuild_parameter_with_state"
	rebuildFromType  = "torch._tensor._rebuild_from_type_v2"
)

// storageKinds gives the name and the size of the elements of each class of storage.
var storageKinds = map[string]Number{
	"torch.FloatStorage":           {Name: "F32", Size: 4},
	"torch.HalfStorage":            {Name: "F16", Size: 2},
	"torch.BFloat16Storage":        {Name: "BF16", Size: 2},
	"torch.DoubleStorage":          {Name: "F64", Size: 8},
	"torch.LongStorage":            {Name: "I64", Size: 8},
	"torch.IntStorage":             {Name: "I32", Size: 4},
	"torch.ShortStorage":           {Name: "I16", Size: 2},
	"torch.CharStorage":            {Name: "I8", Size: 1},
	"torch.ByteStorage":            {Name: "U8", Size: 1},
	"torch.BoolStorage":            {Name: "BOOL", Size: 1},
	"torch.ComplexFloatStorage":    {Name: "complex64", Size: 8},
	"torch.ComplexDoubleStorage":   {Name: "complex128", Size: 16},
	"torch.storage.UntypedStorage": {Name: "U8", Size: 1},
}

// laterTypes have no class of storage, so rebuildV3 names them.
var laterTypes = map[string]string{"torch.uint16": "U16", "torch.uint32": "U32", "torch.uint64": "U64"}

// plainData is what checkpoints hold beside their tensors, and whose meaning needs no code.
var plainData = strings.Fields(`collections.OrderedDict collections.defaultdict collections.Counter argparse.Namespace
	builtins.set builtins.dict builtins.list builtins.int builtins.bytearray builtins.complex _codecs.encode
	pathlib.PosixPath pathlib.WindowsPath numpy.dtype numpy.core.multiarray.scalar numpy._core.multiarray.scalar
	torch.Size torch.device torch.Tensor torch.nn.parameter.Parameter torch.torch_version.TorchVersion torch.bool
	builtins.bytes numpy.ndarray pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint`)

// allowGlobal refuses a file whose meaning depends on code. Nothing is run either way, but tensors could be missed.
func allowGlobal(name string) error {
	isType := func(kind string) bool { return strings.HasPrefix(name, "torch."+kind) }
	switch name {
	case rebuildV1, rebuildV2, rebuildV3, rebuildParameter, rebuildWithState, rebuildFromType:
		return nil
	}
	if slices.Contains(numPyMakers, name) {
		return nil
	}
	if storageKinds[name].Size > 0 || slices.Contains(plainData, strings.Replace(name, "__builtin__", "builtins", 1)) ||
		slices.ContainsFunc([]string{"float", "bfloat", "int", "uint", "complex"}, isType) {
		return nil
	}
	return fmt.Errorf("its pickle needs the Python code %q, and a file's code is never run; "+
		"save plain, dense tensors, such as a model's state_dict()", name)
}

// stateDict returns the weights in a training checkpoint, or else root.
func stateDict(root any) any {
	dict, ok := root.(*pickle.Object)
	if !ok {
		return root
	}
	for _, key := range []any{"state_dict", "model_state_dict", "model", "module"} {
		for pair := range slices.Chunk(dict.Pairs, 2) {
			if inner, ok := pair[1].(*pickle.Object); ok && pair[0] == key && len(inner.Pairs) > 0 {
				return inner
			}
		}
	}
	return root
}

// view is a tensor as the pickle describes it. Its offset and strides count elements.
type view struct {
	name, number   string
	storage        string
	storageElement int
	offset         int
	shape, strides []int

	own       *File // a NumPy array's storage, in place of one of the file's
	bigEndian bool  // of own
}

// findViews returns the tensors in nested dicts and lists, each named by the keys that lead to it, joined by dots.
func findViews(root any) ([]view, error) {
	f := &finder{names: map[string]bool{}}
	err := f.visit("", root, 0)
	return f.views, err
}

type finder struct {
	views  []view
	names  map[string]bool
	visits int
	copied int // bytes of NumPy arrays
}

func (f *finder) visit(name string, value any, depth int) error {
	// A few bytes can make a list that holds itself, or one that holds another a billion times.
	const maxDepth, maxVisits, maxName, maxTensors = 32, 2 << 20, 1000, 1 << 18
	f.visits++
	if depth > maxDepth || f.visits > maxVisits || len(name) > maxName || len(f.views) > maxTensors {
		return fmt.Errorf("its contents are past the limits of %d levels, %d values, %d tensors "+
			"and %d bytes for a name", maxDepth, maxVisits, maxTensors, maxName)
	}
	child := func(key string, value any) error {
		return f.visit(strings.TrimPrefix(name+"."+key, "."), value, depth+1)
	}
	switch value := value.(type) {
	case *pickle.List:
		for i, item := range value.Items {
			if err := child(strconv.Itoa(i), item); err != nil {
				return err
			}
		}
	case *pickle.Object:
		if strings.HasPrefix(value.Maker, "torch._") || slices.Contains(numPyMakers, value.Maker) {
			return f.add(cmp.Or(name, "tensor"), value)
		}
		for pair := range slices.Chunk(value.Pairs, 2) {
			if err := child(keyText(pair[0]), pair[1]); err != nil {
				return err
			}
		}
		if value.Maker == "collections.OrderedDict" && len(value.Arguments) == 1 {
			return f.visit(name, fromItems(value.Arguments[0]), depth+1)
		}
		return f.visit(name, value.State, depth+1)
	}
	return nil
}

// fromItems makes a dict of a list of keys with their values, which is how Python 2 pickled an OrderedDict.
func fromItems(items any) *pickle.Object {
	dict := &pickle.Object{}
	for _, item := range itemsOf(items) {
		if pair := itemsOf(item); len(pair) == 2 {
			dict.Pairs = append(dict.Pairs, pair...)
		} else {
			dict.Pairs = append(dict.Pairs, nil, nil) // so that it counts against the limits
		}
	}
	return dict
}

func itemsOf(value any) []any {
	if list, ok := value.(*pickle.List); ok {
		return list.Items
	}
	return nil
}

// keyText spells a dict's key. One that is a tuple, such as a layer and a head, has its parts joined by commas.
func keyText(key any) string {
	const maxParts = 8
	parts := []any{key}
	if items := itemsOf(key); len(items) > 0 {
		parts = items[:min(len(items), maxParts)]
	}
	texts := make([]string, len(parts))
	for i, part := range parts {
		switch part.(type) {
		case string, int, float64, bool:
			texts[i] = fmt.Sprint(part)
		default:
			texts[i] = "?"
		}
	}
	return strings.Join(texts, ",")
}

func (f *finder) add(name string, call *pickle.Object) error {
	if f.names[name] {
		return fmt.Errorf("two of its tensors would be named %s", name)
	}
	read := readView
	if slices.Contains(numPyMakers, call.Maker) {
		read = f.readNumPy
	}
	v, err := read(call)
	if err != nil {
		return fmt.Errorf("tensor %s: %w", name, err)
	}
	v.name, f.names[name] = name, true
	f.views = append(f.views, v)
	return nil
}

var errBadView = errors.New("it is not described as torch.save describes one: the file is corrupt")

// unwrap returns the call that makes the plain tensor of a parameter, or of a tensor that has attributes.
func unwrap(call *pickle.Object) *pickle.Object {
	arguments := call.Arguments
	if (call.Maker == rebuildParameter || call.Maker == rebuildWithState) && len(arguments) > 0 {
		if inner, ok := arguments[0].(*pickle.Object); ok {
			return inner
		}
	}
	if call.Maker == rebuildFromType && len(arguments) > 2 {
		return &pickle.Object{Maker: globalName(arguments[0]), Arguments: itemsOf(arguments[2])}
	}
	return call
}

func globalName(value any) string {
	if global, ok := value.(*pickle.Global); ok {
		return global.Name
	}
	return ""
}

// readView reads the arguments storage, offset, shape, strides, requires_grad, hooks, dtype (from v3) and metadata.
func readView(call *pickle.Object) (view, error) {
	call = unwrap(unwrap(call))
	arguments := call.Arguments
	usual := map[string]int{rebuildV1: 4, rebuildV2: 6, rebuildV3: 7}[call.Maker]
	if usual == 0 || len(arguments) < usual {
		return view{}, errBadView
	}
	for _, extra := range arguments[usual:] {
		if flags, ok := extra.(*pickle.Object); ok && len(flags.Pairs) > 0 {
			return view{}, errors.New("it is stored negated or conjugated; save its clone()")
		}
	}
	var id []any // "storage", its class, its key, its device, its length, and in old files the part that is meant
	if reference, ok := arguments[0].(*pickle.Reference); ok {
		id = itemsOf(reference.ID)
	}
	if len(id) < 5 || len(id) > 5 && id[5] != nil {
		return view{}, errBadView
	}
	kind := storageKinds[globalName(id[1])]
	key, hasKey := id[2].(string)
	offset, hasOffset := arguments[1].(int)
	shape, hasShape := lengths(arguments[2])
	strides, hasStrides := lengths(arguments[3])
	if kind.Size == 0 || !hasKey || !hasOffset || offset < 0 || !hasShape || !hasStrides || len(shape) != len(strides) {
		return view{}, errBadView
	}
	if call.Maker == rebuildV3 {
		kind.Name = cmp.Or(laterTypes[globalName(arguments[6])], globalName(arguments[6]))
	}
	return view{
		number: kind.Name, storage: key, storageElement: kind.Size,
		offset: offset, shape: shape, strides: strides,
	}, nil
}

func lengths(value any) ([]int, bool) {
	const maxAxes = 64 // PyTorch's own limit
	list, ok := value.(*pickle.List)
	if !ok || len(list.Items) > maxAxes {
		return nil, false
	}
	result := make([]int, len(list.Items))
	for i, item := range list.Items {
		if result[i], ok = item.(int); !ok || result[i] < 0 {
			return nil, false
		}
	}
	return result, true
}

// within returns the bytes from the view's first element to its last. It trusts none of the view's numbers.
func (v view) within(storages map[string]Span, size int) (Span, error) {
	storage, ok := storages[v.storage]
	if v.own != nil {
		storage = Span{File: v.own, Size: len(v.own.data)}
	} else if !ok {
		return Span{}, fmt.Errorf("its storage %.40q is missing: the file is corrupt", v.storage)
	}
	bytes, err := StoredSize(F32, v.shape)
	if err != nil || bytes == 0 {
		return Span{storage.File, storage.Offset, 0}, err
	}
	room, reach := storage.Size/size-v.offset, 1
	for axis, length := range v.shape {
		if length > 1 && v.strides[axis] > (room-reach)/(length-1) {
			room = 0
			break
		}
		reach += (length - 1) * v.strides[axis]
	}
	if reach > room {
		return Span{}, fmt.Errorf("shape %v with strides %v from element %d does not fit its storage of %d bytes: "+
			"the file is corrupt", v.shape, v.strides, v.offset, storage.Size)
	}
	if product(v.shape) > reach { // it repeats elements, so the file's size does not bound it
		err = host.CheckMemory(fmt.Sprintf("expanding it to shape %v", v.shape), int64(bytes))
	}
	return Span{storage.File, storage.Offset + v.offset*size, reach * size}, err
}
