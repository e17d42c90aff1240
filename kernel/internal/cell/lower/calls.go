package lower

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/forge"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/machine"
	"github.com/dopplernb/dopplernb/kernel/internal/cell/typeid"
)

type (
	values = []reflect.Value
	// helper is an operation done by compiled code. It must not hold on to the build that made it.
	helper = func(values) values
)

// call writes a call. Its result, if not nil, is the instruction that gets the returned values.
func (f *function) call(result ssa.Value, callee operand, arguments ...operand) {
	f.locate()
	text := fmt.Sprintf("%s(%s)", callee, join(arguments))
	if callee.text[0] == '*' {
		text = fmt.Sprintf("(%s)(%s)", callee, join(arguments))
	}
	if callee.typ.IsVariadic() {
		text = text[:len(text)-1] + "...)"
	}
	if result != nil && callee.typ.NumOut() > 0 {
		text = join(f.results(result)) + " = " + text
	}
	f.line("%s", text)
}

// help writes a call of a helper.
func (f *function) help(result ssa.Value, body helper, arguments ...operand) {
	var results []operand
	if result != nil {
		results = f.results(result)
	}
	f.call(result, f.bindHelper(body, arguments, operandTypes(results)), arguments...)
}

func (f *function) bindHelper(body helper, arguments []operand, results []reflect.Type) operand {
	return f.bind(reflect.MakeFunc(reflect.FuncOf(operandTypes(arguments), results, false), body))
}

func operandTypes(operands []operand) (list []reflect.Type) {
	for _, operand := range operands {
		list = append(list, operand.typ)
	}
	return list
}

func (f *function) callInstruction(instruction ssa.CallInstruction) {
	common := instruction.Common()
	builtin, _ := common.Value.(*ssa.Builtin)
	if builtin != nil && (builtin.Name() == "len" || builtin.Name() == "cap") {
		f.line("%s = %s(%s)", f.result(instruction.Value()), builtin.Name(), f.variable(common.Args[0]))
		return
	}
	callee, arguments := f.callee(common)
	switch in := instruction.(type) {
	case *ssa.Call:
		if builtin == nil && !common.IsInvoke() {
			f.checkNil(common.Value)
		}
		f.call(in, callee, arguments...)
		// A stopped cell must not go on when a slow compiled call returns. A new lock, though, is about to be handed to defer.
		if static := common.StaticCallee(); builtin == nil && (static == nil || f.isCompiled(static) && !takesLock(static)) {
			f.poll()
		}
	case *ssa.Go:
		f.help(nil, func(in values) values {
			machine.Go(func() { apply(in[0], in[1:]) })
			return nil
		}, append([]operand{callee}, arguments...)...)
	case *ssa.Defer:
		owner := frame
		if in.DeferStack != nil { // the body of a loop over a function defers to the function around the loop
			owner = f.operand(in.DeferStack)
		}
		f.help(nil, func(in values) values {
			(*machine.Frame)(in[0].UnsafePointer()).Defer(func() { apply(in[1], in[2:]) })
			return nil
		}, append([]operand{owner, callee}, arguments...)...)
	}
}

func takesLock(fn *ssa.Function) bool { return fn.Name() == "Lock" || fn.Name() == "RLock" }

// apply calls a function whose variadic arguments are already in a slice.
func apply(function reflect.Value, arguments values) values {
	switch {
	case function.IsNil():
		panicNil()
	case function.Type().IsVariadic():
		return function.CallSlice(arguments)
	}
	return function.Call(arguments)
}

// callee reduces every kind of call to a function value and its arguments.
func (f *function) callee(common *ssa.CallCommon) (callee operand, arguments []operand) {
	results := f.typesOf(typeid.Parts(common.Signature().Results()))
	if builtin, ok := common.Value.(*ssa.Builtin); ok {
		arguments = f.operands(common.Args...)
		if builtin.Name() == "recover" || builtin.Name() == "ssa:deferstack" {
			arguments = []operand{frame}
		}
		return f.bindHelper(f.builtin(builtin.Name(), results), arguments, results), arguments
	}
	signature := f.funcType(common.Signature().Recv(), common.Signature())
	if common.IsInvoke() {
		f.checkNil(common.Value)
		arguments = f.operands(common.Value)
	}
	for _, argument := range common.Args {
		arguments = append(arguments, f.operandAs(argument, signature.In(len(arguments))))
	}
	if !common.IsInvoke() {
		return f.operand(common.Value), arguments
	}

	parameters := slices.Collect(signature.Ins())
	parameters[0] = reflect.TypeFor[unsafe.Pointer]()
	method := reflect.FuncOf(parameters, results, false)
	declared := interfaceMethod(arguments[0].typ, common.Method)
	replaced := methodStandIns(common.Method.Name())
	return f.bindHelper(func(in values) values {
		if len(replaced) > 0 {
			if standIn, ok := replaced[in[0].Elem().Type()]; ok {
				in[0] = in[0].Elem()
				return apply(standIn, in)
			}
		}
		var function reflect.Value
		function, in[0] = forge.InterfaceMethod(in[0], declared.Index, method)
		return function.Call(in)
	}, arguments, results), arguments
}

// interfaceMethod tells apart the unexported methods that two packages give one name.
func interfaceMethod(typ reflect.Type, wanted *types.Func) reflect.Method {
	for method := range typ.Methods() {
		if method.Name == wanted.Name() && method.PkgPath == privatePath(wanted) {
			return method
		}
	}
	method, _ := typ.MethodByName(wanted.Name())
	return method
}

func (f *function) isCompiled(fn *ssa.Function) bool {
	return fn.Blocks == nil && (!typeid.IsUsersPackage(fn.Object().Pkg()) || f.natives[fn.Object()] != nil)
}

// callable returns a declared function, a method with its receiver first, or a closure that captures nothing.
func (f *function) callable(fn *ssa.Function) operand {
	typ := f.funcType(fn.Signature.Recv(), fn.Signature)
	if !f.isCompiled(fn) {
		return operand{"*" + f.bind(f.slot(fn).Pointer(typ)).text, typ}
	}
	object := fn.Object().(*types.Func)
	function, ok := reflect.ValueOf(f.natives[object]), f.natives[object] != nil
	switch standIn := standIns[object.FullName()]; {
	case ok:
	case standIn != nil:
		function, ok = reflect.ValueOf(standIn), true
	case fn.Signature.Recv() == nil:
		function, ok = f.importer.Symbol(object)
	case len(fn.TypeArgs()) == 0:
		var method reflect.Method
		method, ok = typ.In(0).MethodByName(object.Name())
		function = method.Func
	}
	switch {
	case !ok && isWrapper(f.fn): // a promoted method that the cell may never call
		function = missingFunction(fn, typ)
	case !ok:
		refuse(f.position, "%s", missingMessage(fn))
	}
	return f.bind(forge.Cast(function, typ))
}

func missingMessage(fn *ssa.Function) string {
	return fmt.Sprintf("%s is not available in cells: the kernel has no code for it", fn.Object().(*types.Func).Origin().FullName())
}

func missingFunction(fn *ssa.Function, typ reflect.Type) reflect.Value {
	message := missingMessage(fn)
	return reflect.MakeFunc(typ, func(values) values { panic(message) })
}
