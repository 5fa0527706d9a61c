// Backend is a webhook that echoes each call, and writes to a ledger what its handler does.
// It listens at once and registers its route later. SIGTERM stops it gracefully.
package main

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var (
	name       = flag.String("name", "", "the name that each reply carries")
	network    = flag.String("network", "tcp", "tcp or unix")
	address    = flag.String("address", "", "where to listen")
	certDir    = flag.String("cert-dir", "", "serve TLS with the pair in this folder")
	route      = flag.String("route", "", "the path to serve")
	routeDelay = flag.Duration("route-delay", 0, "how long the route answers 404 at first")
	ledgerPath = flag.String("ledger", "", "the file to append to")

	ledger    *os.File
	firstCall sync.Once
)

type entry struct {
	Event  string `json:"event"`
	ID     string `json:"id"`
	PID    int    `json:"pid"`
	Digest string `json:"digest"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// record makes one unbuffered write, which survives SIGKILL. A kill can cut that write short, so each
// entry starts a new line.
func record(event string, call *http.Request, digest string) {
	line := must(json.Marshal(entry{event, call.Header.Get("Call-Id"), os.Getpid(), digest}))
	must(ledger.Write(append([]byte("\n"), line...)))
}

// digest covers what a sender would sign. The callers compute the same.
func digest(call *http.Request, body []byte) string {
	hash := sha256.New()
	fmt.Fprintln(hash, call.Method, call.Host, call.RequestURI)
	hash.Write(body)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// echo pauses before its reply and in the middle of it, so that faults find calls in both places.
func echo(reply http.ResponseWriter, call *http.Request) {
	if call.Method == http.MethodOptions {
		return // hookgate's route check.
	}
	record("began", call, "")
	firstCall.Do(func() { fmt.Println("called") })
	body, err := io.ReadAll(call.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	pause, _ := time.ParseDuration(call.URL.Query().Get("pause"))
	time.Sleep(pause)

	record("replying", call, digest(call, body))
	reply.Header().Set("Call-Id", call.Header.Get("Call-Id"))
	reply.Header().Set("Backend-Name", *name)
	if call.URL.Query().Get("chunked") != "true" {
		reply.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	reply.Write(body[:len(body)/2])
	reply.(http.Flusher).Flush()
	time.Sleep(pause)
	reply.Write(body[len(body)/2:])
	record("finished", call, "")
}

func notFound(reply http.ResponseWriter, call *http.Request) {
	if call.URL.Path == *route {
		record("unrouted", call, "")
	}
	http.NotFound(reply, call)
}

func listen() net.Listener {
	if *network == "unix" {
		os.Remove(*address) // A killed process leaves its socket behind.
	}
	if *certDir == "" {
		return must(net.Listen(*network, *address))
	}
	pair := must(tls.LoadX509KeyPair(*certDir+"/tls.crt", *certDir+"/tls.key"))
	return must(tls.Listen(*network, *address, &tls.Config{Certificates: []tls.Certificate{pair}}))
}

func main() {
	flag.Parse()
	ledger = must(os.OpenFile(*ledgerPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	stopping, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)

	http.HandleFunc("/", notFound)
	listener := listen()
	time.AfterFunc(*routeDelay, func() { http.HandleFunc(*route, echo) })
	server := &http.Server{}
	go server.Serve(listener)

	<-stopping.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
