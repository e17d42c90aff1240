package surface

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	commandLine  = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) `)
	flagEntry    = regexp.MustCompile(`(?m)^  -([\w-]+)( [^\t\n]+)?((?:\t.*|\n    \t.*)+)`)
	defaultValue = regexp.MustCompile(` \(default (".*"|\S+)\)$`)
	magicLine    = regexp.MustCompile(`(?m)^(!|%%?\w+)`)
)

// Commands has a line for each of a binary's commands, and one for each flag: "bench --runs VALUE default 5".
func Commands(binary string) ([]string, error) {
	help, err := output(exec.Command(binary, "help"))
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, command := range commandLine.FindAllStringSubmatch(help, -1) {
		usage, err := output(exec.Command(binary, command[1], "-h"))
		if err != nil {
			return nil, err
		}
		lines = append(lines, command[1])
		for _, flag := range flagEntry.FindAllStringSubmatch(usage, -1) {
			line := command[1] + " --" + flag[1]
			if flag[2] != "" {
				line += " VALUE"
			}
			if value := defaultValue.FindStringSubmatch(flag[3]); value != nil {
				line += " default " + value[1]
			}
			lines = append(lines, line)
		}
	}
	return lines, nil
}

// Magics lists the commands that a cell's %help shows.
func Magics(binary string) ([]string, error) {
	help, err := RunCell(binary, "%help")
	return magicLine.FindAllString(help, -1), err
}

// RunCell returns what a cell prints in a new session of a binary.
func RunCell(binary, source string) (string, error) {
	folder, err := os.MkdirTemp("", "cell")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "cell.ipynb")
	cell := map[string]any{"cell_type": "code", "source": source}
	content, err := json.Marshal(map[string]any{"nbformat": 4, "cells": []any{cell}})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(file, content, 0o600); err != nil {
		return "", err
	}
	if _, err := output(exec.Command(binary, "run", file, "-o", file)); err != nil {
		return "", err
	}
	return printed(file)
}

// printed reads the outputs from a notebook, since the console mixes them with the source.
func printed(file string) (string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	var notebook struct {
		Cells []struct{ Outputs []struct{ Text []string } }
	}
	if err := json.Unmarshal(content, &notebook); err != nil {
		return "", err
	}
	var lines []string
	for _, stream := range notebook.Cells[0].Outputs {
		lines = append(lines, stream.Text...)
	}
	return strings.Join(lines, ""), nil
}

func output(command *exec.Cmd) (string, error) {
	text, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", command, err, text)
	}
	return string(text), nil
}
