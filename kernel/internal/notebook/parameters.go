package notebook

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/syntax"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
	"github.com/dopplernb/dopplernb/kernel/internal/worker"
)

// The tags are papermill's, so that the same notebooks and tools work with both.
const (
	parametersTag = "parameters"
	injectedTag   = "injected-parameters"
)

// parameter is a name that the parameters cell declares.
type parameter struct{ isString, isConstant bool }

// SetParameters adds a cell that makes the assignments, each name=value, after the cell tagged `parameters`.
// A value is taken literally for a string variable, and as a Go expression for any other.
func (n *Notebook) SetParameters(assignments []string) error {
	if len(assignments) == 0 {
		return nil
	}
	cells := slices.DeleteFunc(slices.Clone(n.cells), func(c cell) bool { return c.hasTag(injectedTag) })
	index := slices.IndexFunc(cells, func(c cell) bool { return c.isCode() && c.hasTag(parametersTag) })
	if index < 0 {
		return errors.New("-p needs a code cell tagged `parameters`, and the notebook has none")
	}
	declared, err := declaredParameters(cells[index].source())
	if err != nil {
		return err
	}
	lines := []string{"// Parameters"}
	for _, assignment := range assignments {
		line, err := assign(declared, assignment)
		if err != nil {
			return fmt.Errorf("-p %s: %w", assignment, err)
		}
		lines = append(lines, line)
	}
	n.cells = slices.Insert(cells, index+1, cell{
		"cell_type": "code", "id": protocol.NewID(), "metadata": object{"tags": []any{injectedTag}},
		"source": splitLines(strings.Join(lines, "\n")), "outputs": []any{}, "execution_count": nil,
	})
	return nil
}

func assign(declared map[string]parameter, assignment string) (string, error) {
	name, value, hasValue := strings.Cut(assignment, "=")
	target, known := declared[name]
	switch {
	case !hasValue:
		return "", errors.New("write it as name=value")
	case !known:
		return "", fmt.Errorf("the parameters cell does not declare %s; it has: %s", name, strings.Join(slices.Sorted(maps.Keys(declared)), ", "))
	case target.isConstant:
		return "", fmt.Errorf("%s is a constant; declare it with := to make it a parameter", name)
	case target.isString:
		value = strconv.Quote(value)
	}
	if _, err := parser.ParseExpr(value); err != nil {
		return "", fmt.Errorf("%s is not declared as a string, and the value is not a Go expression", name)
	}
	return name + " = " + value, nil
}

func declaredParameters(source string) (map[string]parameter, error) {
	parsed, err := syntax.NewFiles().Parse(&syntax.Source{Text: worker.OnlyGo(source)})
	if err != nil {
		return nil, fmt.Errorf("the parameters cell is not valid Go: %w", err)
	}
	declared := map[string]parameter{}
	for _, declaration := range parsed.Declarations {
		declareValues(declared, declaration)
	}
	for _, statement := range parsed.Statements {
		switch statement := statement.(type) {
		case *ast.AssignStmt:
			for index, left := range statement.Lhs {
				if name, isName := left.(*ast.Ident); isName && statement.Tok == token.DEFINE {
					declared[name.Name] = parameter{isString: isStringLiteral(statement.Rhs, index)}
				}
			}
		case *ast.DeclStmt:
			declareValues(declared, statement.Decl)
		}
	}
	return declared, nil
}

func declareValues(declared map[string]parameter, declaration ast.Decl) {
	general, isGeneral := declaration.(*ast.GenDecl)
	if !isGeneral {
		return
	}
	for _, specification := range general.Specs {
		values, isValue := specification.(*ast.ValueSpec)
		if !isValue {
			continue
		}
		typeName, _ := values.Type.(*ast.Ident)
		for index, name := range values.Names {
			declared[name.Name] = parameter{
				isString:   typeName != nil && typeName.Name == "string" || isStringLiteral(values.Values, index),
				isConstant: general.Tok == token.CONST,
			}
		}
	}
}

// isStringLiteral also accepts a literal joined to something else with +.
func isStringLiteral(values []ast.Expr, index int) bool {
	if index >= len(values) {
		return false
	}
	switch value := values[index].(type) {
	case *ast.BasicLit:
		return value.Kind == token.STRING
	case *ast.BinaryExpr:
		operands := []ast.Expr{value.X, value.Y}
		return value.Op == token.ADD && (isStringLiteral(operands, 0) || isStringLiteral(operands, 1))
	}
	return false
}
