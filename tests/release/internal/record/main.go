// Command record writes api.txt, commands.txt and magics.txt into the current folder. testdata/record.sh runs it.
//
// Usage:
//
//	record SOURCE_TREE BINARY
package main

import (
	"errors"
	"log"
	"os"
	"strings"

	"github.com/dopplernb/dopplernb/tests/release/internal/surface"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: record SOURCE_TREE BINARY")
	}
	if err := record(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func record(tree, binary string) error {
	api, err := surface.API(tree)
	if err != nil {
		return err
	}
	commands, err := surface.Commands(binary)
	if err != nil {
		return err
	}
	magics, err := surface.Magics(binary)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("api.txt", []byte(api), 0o644),
		os.WriteFile("commands.txt", []byte(strings.Join(commands, "\n")+"\n"), 0o644),
		os.WriteFile("magics.txt", []byte(strings.Join(magics, "\n")+"\n"), 0o644),
	)
}
