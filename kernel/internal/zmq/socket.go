package zmq

import (
	"errors"
	"log"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
)

const (
	// lingerTime is how long close waits for peers to take their last messages.
	lingerTime = time.Second
	// heldMessages is how many messages wait for a peer that has yet to connect.
	heldMessages = 256
)

// socket is a listening ZeroMQ socket. It uses zmq4 for ZMTP only, because
// zmq4's own sockets greet and write to one peer at a time, so any peer can stall the rest.
type socket struct {
	kind     zmq4.SocketType
	listener net.Listener
	log      *log.Logger

	writers sync.WaitGroup
	mutex   sync.Mutex
	peers   []*peer
	// visited is set by the first peer, which gets what was broadcast before it came.
	visited, closed bool
	// held covers the moment in which a client has connected to some of its sockets but not to this one.
	held []heldMessage
}

type heldMessage struct {
	identity string
	frames   [][]byte
}

// serve accepts peers until close, and passes on their messages, each peer's from its own goroutine.
func (s *socket) serve(receive func(from *peer, frames [][]byte)) {
	for {
		connection, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, until some handshake times out
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go s.converse(connection, receive)
	}
}

func (s *socket) converse(connection net.Conn, receive func(*peer, [][]byte)) {
	p, err := greet(connection, s.kind)
	if err != nil || !s.add(p) {
		connection.Close()
		return
	}
	defer s.remove(p)
	for {
		message, err := p.zmtp.RecvMsg()
		if errors.Is(err, errTooLarge) {
			s.log.Printf("disconnected a client: %v", err)
		}
		if err != nil {
			return
		}
		receive(p, message.Frames)
	}
}

func (s *socket) add(p *peer) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed {
		return false
	}
	s.peers, s.visited = append(s.peers, p), true
	s.writers.Go(p.write)
	s.held = slices.DeleteFunc(s.held, func(message heldMessage) bool {
		return (message.identity == "" || message.identity == p.identity) && p.send(message.frames)
	})
	return true
}

func (s *socket) remove(gone *peer) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.peers = slices.DeleteFunc(s.peers, func(p *peer) bool { return p == gone })
	gone.outbox.Close()
	gone.wire.Close()
}

// broadcast sends to every peer. Subscribers apply their own filters.
func (s *socket) broadcast(frames [][]byte) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.visited {
		s.hold("", frames)
	}
	for _, p := range s.peers {
		p.send(frames)
	}
}

// route sends to the newest peer with an identity.
func (s *socket) route(identity string, frames [][]byte) {
	if identity == "" {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, p := range slices.Backward(s.peers) {
		if p.identity == identity && p.send(frames) {
			return
		}
	}
	s.hold(identity, frames)
}

func (s *socket) hold(identity string, frames [][]byte) {
	if len(s.held) == heldMessages {
		s.held = slices.Delete(s.held, 0, 1)
	}
	s.held = append(s.held, heldMessage{identity, frames})
}

// close stops listening, and returns when what was queued has been written.
func (s *socket) close() {
	s.listener.Close()
	s.mutex.Lock()
	s.closed = true
	for _, p := range s.peers {
		_ = p.wire.SetWriteDeadline(time.Now().Add(lingerTime)) // it fails only if the peer is gone already
		p.outbox.Close()
	}
	s.mutex.Unlock()
	s.writers.Wait()
}
