package kernel

import (
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/session"
	"github.com/dopplernb/dopplernb/kernel/internal/zmq"
)

// Connect is the ZeroMQ kernel that Jupyter starts, on the ports of a connection file. It takes SIGINT to mean Stop,
// and returns on a client's request, on SIGTERM, or when Jupyter is gone.
func Connect(connectionFile string, worker Worker, logger *log.Logger) error {
	connection, err := zmq.ReadConnection(connectionFile)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	parent := os.Getppid()
	k, err := zmq.Listen(connection, session.Options{Command: worker}, logger)
	if err != nil {
		return err
	}
	go func() {
		defer k.Close()
		for check := time.Tick(time.Second); ; {
			select {
			case received := <-signals:
				if received != os.Interrupt {
					return
				}
				k.Interrupt()
			case <-check:
				// Jupyter sets this variable for a kernel that should not outlive it.
				if os.Getenv("JPY_PARENT_PID") != "" && os.Getppid() != parent {
					return
				}
			}
		}
	}()
	k.Serve()
	return nil
}
