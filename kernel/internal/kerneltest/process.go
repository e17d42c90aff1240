package kerneltest

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// ProcessIDs is a cell that leaves a program running, and prints its id and the worker's.
const ProcessIDs = "!sleep 600 & echo $! $PPID"

// RequireEnded waits for the end of the processes that the cell ProcessIDs printed.
func RequireEnded(t *testing.T, printed string) {
	t.Helper()
	ids := strings.Fields(printed)
	require.Len(t, ids, 2)
	for _, text := range ids {
		id, err := strconv.Atoi(text)
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			// An orphan stays a zombie in a container whose first process reaps none.
			status, _ := os.ReadFile("/proc/" + text + "/stat")
			return errors.Is(syscall.Kill(id, 0), syscall.ESRCH) || strings.Contains(string(status), ") Z ")
		}, Patience, 10*time.Millisecond, "process %d is still running", id)
	}
}
