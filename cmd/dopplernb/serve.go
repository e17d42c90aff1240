package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/dopplernb/dopplernb/kernel"
)

const tokenVariable = "DOPPLERNB_TOKEN"

func runServe(ctx context.Context, flags *flag.FlagSet, arguments []string) error {
	options := kernel.ServerOptions{Log: log.New(os.Stderr, "dopplernb serve: ", log.LstdFlags|log.Lmsgprefix)}
	address := flags.String("addr", "127.0.0.1:8888", "listen on `HOST:PORT`; port 0 picks a free one")
	token := flags.String("token", "", "the `TOKEN` that clients must give (default $"+tokenVariable+", or else a random one)")
	certificate := flags.String("tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	key := flags.String("tls-key", "", "the PEM `FILE` with the certificate's key")
	hosts := repeated(flags, "allow-host", "a `NAME` by which clients reach the server, besides localhost and IP addresses")
	origins := repeated(flags, "allow-origin", "an `ORIGIN`, such as https://lab.example, whose pages may use the server")
	flags.IntVar(&options.MaxKernels, "max-kernels", 8, "how many kernels can run at once")
	if _, err := parse(flags, arguments, 0); err != nil {
		return err
	}
	host, _, err := net.SplitHostPort(*address)
	if err != nil {
		return usageError{fmt.Errorf("--addr: %w", err)}
	}
	if (*certificate == "") != (*key == "") {
		return usageError{errors.New("--tls-cert and --tls-key go together")}
	}
	if options.AllowHosts, options.AllowOrigins = *hosts, *origins; host != "" {
		options.AllowHosts = append(options.AllowHosts, host)
	}
	given := cmp.Or(*token, os.Getenv(tokenVariable))
	options.Token = cmp.Or(given, kernel.NewToken())
	if err := os.Unsetenv(tokenVariable); err != nil { // or cells would inherit it, and could print it into a notebook
		return err
	}
	if options.Worker, err = worker(); err != nil {
		return err
	}
	kernels, err := kernel.NewServer(options)
	if err != nil {
		return usageError{err}
	}

	listener, url, err := listen(*address, *certificate, *key)
	if err != nil {
		return err
	}
	if given == "" {
		url += "/?token=" + options.Token // the only time that it is written anywhere
	}
	fmt.Println("Serving kernels at", url)
	if bound, isTCP := listener.Addr().(*net.TCPAddr); isTCP && !bound.IP.IsLoopback() && *certificate == "" {
		options.Log.Print("warning: the token and all code cross the network unencrypted; use --tls-cert, or loopback and an SSH tunnel")
	}
	return kernels.Serve(ctx, listener)
}

func listen(address, certificate, key string) (listener net.Listener, url string, err error) {
	scheme := "http"
	if certificate == "" {
		listener, err = net.Listen("tcp", address)
	} else {
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(certificate, key); err != nil {
			return nil, "", fmt.Errorf("loading %s and %s: %w", certificate, key, err)
		}
		scheme = "https"
		listener, err = tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{pair}})
	}
	if err != nil {
		return nil, "", err
	}
	return listener, scheme + "://" + listener.Addr().String(), nil
}
