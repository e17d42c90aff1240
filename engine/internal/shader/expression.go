package shader

import (
	"errors"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"
)

// Values gives names their numbers and truth values.
type Values map[string]constant.Value

// Of converts an int, a float32, a float64 or a bool.
func Of(value any) constant.Value {
	switch v := value.(type) {
	case int:
		return constant.MakeInt64(int64(v))
	case float32:
		return constant.MakeFloat64(float64(v))
	case float64:
		if whole := constant.ToInt(constant.MakeFloat64(v)); whole.Kind() == constant.Int {
			return whole
		}
		return constant.MakeFloat64(v)
	case bool:
		return constant.MakeBool(v)
	}
	return constant.MakeUnknown()
}

// Number is a value as a float, with true as one.
func Number(value constant.Value) float64 {
	if value.Kind() == constant.Bool {
		return map[bool]float64{true: 1}[constant.BoolVal(value)]
	}
	number, _ := constant.Float64Val(value)
	return number
}

// Expression is arithmetic that the host works out: WGSL's operators, min, max, clamp and select, and two functions of our own.
// groups(a, b) is a / b rounded up, and pow2(a) is the largest power of two that is at most a, or one.
type Expression struct {
	text string
	tree ast.Expr
}

var suffixedNumber = regexp.MustCompile(`\b0x[0-9a-fA-F]+[ui]\b|\.?\b[0-9][0-9.]*(?:e[-+]?[0-9]+)?[uifh]\b`)

// goNumber respells a suffixed number for Go's parser. A float must stay one, or it would divide as a whole number.
func goNumber(number string) string {
	digits := number[:len(number)-1]
	if strings.ContainsAny(number[len(digits):], "fh") && !strings.ContainsAny(digits, ".e") {
		return digits + ".0"
	}
	return digits
}

// ParseExpression reads an expression.
func ParseExpression(text string) (*Expression, error) {
	// select is a keyword to Go's parser, which is otherwise close enough.
	tree, err := parser.ParseExpr(strings.ReplaceAll(suffixedNumber.ReplaceAllStringFunc(text, goNumber), "select(", "choose("))
	if err != nil {
		return nil, fmt.Errorf("%q is not an expression", strings.TrimSpace(text))
	}
	return &Expression{text: strings.TrimSpace(text), tree: tree}, nil
}

func (e *Expression) String() string { return e.text }

// Value works the expression out. A name is looked up in each scope in turn.
func (e *Expression) Value(scopes ...Values) (constant.Value, error) {
	value, err := evaluate(e.tree, scopes)
	if err != nil {
		return nil, fmt.Errorf("in %q: %w", e.text, err)
	}
	return value, nil
}

// Count works out an expression that must give a whole number that is not negative.
func (e *Expression) Count(scopes ...Values) (int, error) {
	value, err := e.Value(scopes...)
	if err != nil {
		return 0, err
	}
	count, ok := whole(value)
	if !ok || count < 0 {
		return 0, fmt.Errorf("%q gives %v, which is not a count", e.text, value)
	}
	return int(count), nil
}

func whole(value constant.Value) (int64, bool) {
	if value = constant.ToInt(value); value.Kind() != constant.Int {
		return 0, false
	}
	return constant.Int64Val(value)
}

func evaluate(tree ast.Expr, scopes []Values) (constant.Value, error) {
	switch node := tree.(type) {
	case *ast.ParenExpr:
		return evaluate(node.X, scopes)
	case *ast.BasicLit:
		if node.Kind == token.INT || node.Kind == token.FLOAT {
			return constant.MakeFromLiteral(node.Value, node.Kind, 0), nil
		}
	case *ast.Ident:
		return lookUp(node.Name, scopes)
	case *ast.UnaryExpr:
		x, err := evaluate(node.X, scopes)
		if err != nil {
			return nil, err
		}
		if isBool := x.Kind() == constant.Bool; node.Op == token.NOT && isBool || node.Op == token.SUB && !isBool {
			return constant.UnaryOp(node.Op, x, 0), nil
		}
	case *ast.BinaryExpr:
		operands, err := evaluateAll([]ast.Expr{node.X, node.Y}, scopes)
		if err != nil {
			return nil, err
		}
		return binary(operands[0], node.Op, operands[1])
	case *ast.CallExpr:
		arguments, err := evaluateAll(node.Args, scopes)
		if err != nil {
			return nil, err
		}
		if name, ok := node.Fun.(*ast.Ident); ok {
			return call(name.Name, arguments)
		}
	}
	return nil, errors.New("the host works out only numbers, names, operators and calls")
}

func lookUp(name string, scopes []Values) (constant.Value, error) {
	for _, scope := range scopes {
		if value, ok := scope[name]; ok {
			return value, nil
		}
	}
	if name == "true" || name == "false" {
		return constant.MakeBool(name == "true"), nil
	}
	return nil, fmt.Errorf("%s has no value", name)
}

func evaluateAll(trees []ast.Expr, scopes []Values) ([]constant.Value, error) {
	values := make([]constant.Value, len(trees))
	for i, tree := range trees {
		var err error
		if values[i], err = evaluate(tree, scopes); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func binary(x constant.Value, op token.Token, y constant.Value) (constant.Value, error) {
	truths := x.Kind() == constant.Bool && y.Kind() == constant.Bool
	numbers := x.Kind() != constant.Bool && y.Kind() != constant.Bool
	integers := x.Kind() == constant.Int && y.Kind() == constant.Int
	switch {
	case truths && (op == token.LAND || op == token.LOR):
		return constant.BinaryOp(x, op, y), nil
	case numbers && op.Precedence() == token.EQL.Precedence():
		return constant.MakeBool(constant.Compare(x, op, y)), nil
	case numbers && (op == token.QUO || op == token.REM) && constant.Sign(y) == 0:
		return nil, errors.New("division by zero")
	case integers && (op == token.SHL || op == token.SHR) && Number(y) >= 0 && Number(y) < 32:
		return constant.Shift(x, op, uint(Number(y))), nil
	case integers && op == token.QUO:
		return constant.BinaryOp(x, token.QUO_ASSIGN, y), nil
	case integers && slices.Contains([]token.Token{token.REM, token.AND, token.OR, token.XOR}, op),
		numbers && (op == token.ADD || op == token.SUB || op == token.MUL || op == token.QUO):
		return constant.BinaryOp(x, op, y), nil
	}
	return nil, fmt.Errorf("%v %v %v is not defined", x, op, y)
}

func isFloat(value constant.Value) bool { return value.Kind() == constant.Float }

func call(name string, arguments []constant.Value) (constant.Value, error) {
	if name == "choose" && len(arguments) == 3 && arguments[2].Kind() == constant.Bool {
		return arguments[int(Number(arguments[2]))], nil
	}
	if (name == "u32" || name == "i32") && len(arguments) == 1 && arguments[0].Kind() == constant.Bool {
		return Of(Number(arguments[0])), nil
	}
	if (name == "min" || name == "max") && len(arguments) == 2 && slices.ContainsFunc(arguments, isFloat) {
		pick := map[string]func(a, b float64) float64{"min": math.Min, "max": math.Max}[name]
		return constant.MakeFloat64(pick(Number(arguments[0]), Number(arguments[1]))), nil
	}
	numbers := make([]int64, len(arguments))
	for i, argument := range arguments {
		var ok bool
		if numbers[i], ok = whole(argument); !ok {
			return nil, fmt.Errorf("%s takes whole numbers, not %v", name, argument)
		}
	}
	switch pair := len(numbers) == 2; {
	case (name == "u32" || name == "i32") && len(numbers) == 1 && numbers[0] >= 0:
		return constant.MakeInt64(numbers[0]), nil
	case name == "min" && pair:
		return constant.MakeInt64(min(numbers[0], numbers[1])), nil
	case name == "max" && pair:
		return constant.MakeInt64(max(numbers[0], numbers[1])), nil
	case name == "clamp" && len(numbers) == 3:
		return constant.MakeInt64(min(max(numbers[0], numbers[1]), numbers[2])), nil
	case name == "groups" && pair && numbers[1] > 0:
		return constant.MakeInt64((numbers[0] + numbers[1] - 1) / numbers[1]), nil
	case name == "pow2" && len(numbers) == 1:
		return constant.MakeInt64(1 << (bits.Len64(uint64(max(numbers[0], 1))) - 1)), nil
	}
	return nil, fmt.Errorf("%s%v is none of min(a, b), max(a, b), clamp(a, least, most), select(no, yes, test), groups(a, b) and pow2(a)", name, numbers)
}
