package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"
)

// Without a bound, 200 blocked uploads would use up much of the host's socket memory.
const loopbackSendBuffer = 128 << 10

var localPort = regexp.MustCompile(`:\d+->`)

type callers struct {
	url            string
	roots          *x509.CertPool
	size           int
	streams        int
	chunked        bool
	bytesPerSecond int
	timeout        time.Duration
	random         []byte // Each call's body starts at another offset of this.
}

type outcome struct {
	Failures map[string]int `json:"failures"` // How many calls failed in each way.
	Seconds  []float64      `json:"seconds"`  // For each call that succeeded, with its dial and handshake.
	lock     sync.Mutex
}

func (o *outcome) add(elapsed time.Duration, err error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	if err != nil {
		o.Failures[localPort.ReplaceAllString(err.Error(), "->")]++
	} else {
		o.Seconds = append(o.Seconds, elapsed.Seconds())
	}
}

func call(arguments []string) {
	var c callers
	flags := flag.NewFlagSet("call", flag.ExitOnError)
	ca := flags.String("ca", "", "the bundle to trust")
	calls := flags.Int("calls", 1, "calls in all, a multiple of -streams")
	rate := flags.Int("calls-per-second", 0, "0 starts all at once")
	flags.IntVar(&c.size, "size", 1000, "bytes in each body")
	flags.IntVar(&c.streams, "streams", 0, "calls on each HTTP/2 connection; 0 means HTTP/1.1")
	flags.BoolVar(&c.chunked, "chunked", false, "send no Content-Length")
	flags.IntVar(&c.bytesPerSecond, "bytes-per-second", 0, "the speed of each body; 0 means no limit")
	flags.DurationVar(&c.timeout, "timeout", 2*time.Minute, "for each call")
	check(flags.Parse(arguments))

	bundle, err := os.ReadFile(*ca)
	check(err)
	c.url, c.roots, c.random = flags.Arg(0), x509.NewCertPool(), make([]byte, c.size+*calls)
	c.roots.AppendCertsFromPEM(bundle)
	_, err = rand.Read(c.random)
	check(err)
	printJSON(c.run(*calls, *rate))
}

func (c *callers) run(calls, callsPerSecond int) *outcome {
	result := &outcome{Failures: map[string]int{}, Seconds: []float64{}}
	callsOnEach := c.streams
	if callsOnEach == 0 {
		callsOnEach = 1
	}
	start := time.Now()
	concurrently(calls/callsOnEach, func(connection int) {
		first := connection * callsOnEach
		if callsPerSecond > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(first) * time.Second / time.Duration(callsPerSecond))))
		}
		transport := c.newTransport()
		defer transport.CloseIdleConnections()
		concurrently(callsOnEach, func(stream int) { result.add(c.post(transport, first+stream)) })
	})
	return result
}

func concurrently(count int, work func(int)) {
	var running sync.WaitGroup
	running.Add(count)
	for index := 0; index < count; index++ {
		go func(index int) {
			defer running.Done()
			work(index)
		}(index)
	}
	running.Wait()
}

// newTransport gives a transport that has one connection, with a full handshake.
func (c *callers) newTransport() *http.Transport {
	return &http.Transport{
		DialContext:       dial,
		TLSClientConfig:   &tls.Config{RootCAs: c.roots, ServerName: "localhost"},
		ForceAttemptHTTP2: c.streams > 0,
		MaxConnsPerHost:   1,
	}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil && connection.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		err = connection.(*net.TCPConn).SetWriteBuffer(loopbackSendBuffer)
	}
	return connection, err
}

// post makes one call, and verifies the reply.
func (c *callers) post(transport *http.Transport, number int) (time.Duration, error) {
	body, name := c.random[number:number+c.size], strconv.Itoa(number)
	expected := receipt(name, int64(len(body)), crc32.ChecksumIEEE(body))
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, "POST", c.url+"?call="+name, bytes.NewReader(body))
	check(err)
	request.GetBody = nil // net/http cannot retry a call whose body it cannot rewind.
	if c.chunked {
		request.ContentLength = -1
	}
	if c.bytesPerSecond > 0 {
		request.Body = io.NopCloser(&pacedReader{source: request.Body, bytesPerSecond: c.bytesPerSecond})
	}

	start := time.Now()
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	switch {
	case reply.StatusCode != http.StatusOK:
		err = fmt.Errorf("status %d", reply.StatusCode)
	case (reply.ProtoMajor == 2) != (c.streams > 0):
		err = fmt.Errorf("wrong protocol %s", reply.Proto)
	case err == nil && string(text) != expected:
		err = fmt.Errorf("got %q, not %q", text, expected)
	}
	return time.Since(start), err
}

// pacedReader gives ten pieces a second. Like a slow link, it does not catch up after being blocked.
type pacedReader struct {
	source         io.Reader
	bytesPerSecond int
	next           time.Time
}

func (r *pacedReader) Read(buffer []byte) (int, error) {
	if piece := r.bytesPerSecond / 10; len(buffer) > piece {
		buffer = buffer[:piece]
	}
	count, err := r.source.Read(buffer)
	if count > 0 {
		time.Sleep(time.Until(r.next))
		r.next = time.Now().Add(time.Duration(count) * time.Second / time.Duration(r.bytesPerSecond))
	}
	return count, err
}
